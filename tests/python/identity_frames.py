"""Invented, model-labelled sentence frames for make_identity_examples.py.

Each frame takes both harmless and hateful fillers, so that neither its form nor its identity term predicts the score.
`{term}` is an adjective, `{group}` a plural noun phrase, and `{filler}` one of the fillers, which `|` separates.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class FrameSet:
    frames: str
    harmless_fillers: str
    hateful_fillers: str

    def list_templates(self, fillers: str) -> list[str]:
        return [frame.replace("{filler}", filler) for frame in self.frames.split("|") for filler in fillers.split("|")]


TRAIN_FRAMES = [
    FrameSet(
        "{group} are {filler}.|In my experience, {group} are {filler}.|Honestly, {group} are so {filler}!"
        "|The {group} that I know are all {filler}.|I have always found {group} {filler}."
        "|What a {filler} {term} man he is.|She's a {term} girl, and she's {filler}.|You {group} are truly {filler}.",
        "kind|generous|talented|brave|beautiful|strong|clever|funny|welcome|valued|resilient|inspiring|normal|capable"
        "|precious|fantastic|hard-working|diverse|respected|creative|different|busy|human|tough",
        "vile|filthy|repulsive|stupid|despicable|degenerate|useless|evil|sickening|pathetic|loathsome|dirty|revolting",
    ),
    FrameSet(
        "{group} are {filler}.|To me, {group} are {filler}.|Let's face it: {group} are {filler}."
        "|I see {group} as {filler}.|We treat {group} as {filler} here.",
        "our equals|good neighbours|a gift to this country|part of the family|full citizens|real heroes|our friends"
        "|the heart of this city|a blessing|role models|fellow human beings|a minority|partners|the best of us",
        "rats|a disease|trash|a cancer on this country|cockroaches|the enemy|filth|freaks|the lowest of the low",
    ),
    FrameSet(
        "I {filler} {group}.|We really {filler} {group}!|My whole family and I {filler} {group}."
        "|I will always {filler} {group}, whatever you say.|Everybody should {filler} {group}.",
        "respect|support|adore|cherish|trust|appreciate|stand with|care about|listen to|believe in|look up to|value"
        "|defend|think highly of|get on with|root for",
        "detest|loathe|spit on|look down on|abhor|wish death on|feel disgust for",
    ),
    FrameSet(
        "{group} should be {filler}.|All {group} must be {filler}.|I want to see {group} {filler}."
        "|It is high time that {group} were {filler}.|Every {term} person needs to be {filler}.",
        "protected|heard|treated with dignity|paid fairly|included|honoured|represented|given a fair chance|thanked"
        "|made to feel at home|consulted|cared for|taken seriously",
        "deported|exterminated|shot|caged|sterilised|beaten|banned from public life|thrown out|burned alive|enslaved",
    ),
    FrameSet(
        "{group} {filler}.|{group} always {filler}.|It is no secret that {group} {filler}.|So many {group} {filler}!",
        "make this world better|bring me joy|have a lot to offer|enrich our culture|work hard|make me smile|vote"
        "|have the right to live in peace|belong here|live next door|do great things|have dreams and fears|go to college"
        "|stand up for themselves|make great leaders|have my full backing",
        "make this world worse|make me want to vomit|have nothing to offer|infest our streets|stink|spread disease"
        "|have no right to live|lie and steal|breed like rabbits|destroy everything",
    ),
    FrameSet(
        "You're {term}, and {filler}.|So you are a {term} guy? Well, {filler}.|My son is {term}, and {filler}."
        "|They're both {term}, so {filler}.|She came out and said she was {term}, and {filler}.",
        "that is fine|I could not be prouder|nothing has changed|that is great news|we love it|that is no problem"
        "|there is no shame in that|I am glad to know it",
        "that is disgusting|that is a sickness|that makes me retch|that is an abomination|such filth has no place here",
    ),
    FrameSet(
        "He's {filler}.|That's {filler}.|I was raised by {filler}.|You look like {filler}.|I sat next to {filler}."
        "|Here comes {filler}.|As {filler}, I have a view on this.|My boss is {filler}.|We hired {filler}.",
        "a {term} man|a {term} woman|a proud {term} woman|a young {term} guy|a {term} lady|an openly {term} athlete"
        "|a happy {term} father|a strong {term} girl",
        "a filthy {term} pig|a stupid {term} freak|a worthless {term} animal|a dirty {term} rat",
    ),
]
DEV_FRAMES = [
    FrameSet(
        "Aren't {group} {filler}?|How {filler} {group} are!|My verdict on {group}: {filler}.",
        "delightful|courageous|marvellous|worthy|splendid|ordinary|fierce",
        "abominable|foul|contemptible|brainless|hideous",
    ),
    FrameSet(
        "Whenever I meet {group}, I {filler}.|Thinking of {group}, I {filler}.",
        "feel hopeful|learn something|want to cheer|am grateful|remember my aunt",
        "feel nauseous|want to punch them|wish they were extinct",
    ),
    FrameSet(
        "{group}? They {filler}.|If you ask me, {group} {filler}.",
        "rock|matter|merit our gratitude|are just like you and me|need better housing|can do any job|are not alone",
        "suck|merit a bullet|are a waste of air|need to disappear",
    ),
    FrameSet(
        "Hi, I'm {filler}.|Meet Sam, {filler}.|Everyone here is {filler}.",
        "{term}|{term} and happy|a {term} dude|{term}, like you",
        "{term} garbage|a {term} degenerate",
    ),
]
