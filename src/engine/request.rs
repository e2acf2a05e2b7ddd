//! One short call to a model. A request owns its inputs, so that it can be sent to another thread.

use std::ops::Range;

use crate::case::{NodeId, PrefixId};
use crate::guidance::NucleusFilter;
use crate::token::TokenId;

#[derive(Clone, Debug, PartialEq)]
pub enum InferenceRequest {
    /// The top-k candidates after each prefix, in one batch.
    TopK(TopKRequest),
    ScoreCandidates(ScoreRequest),
    /// Classifier scores of windows or lookaheads. `estimate` may reuse the forward pass of `exact[0]`.
    ScoreSpans {
        exact: Vec<String>,
        estimate: Vec<String>,
    },
    /// Classifier scores of a whole text, or of that text without the bytes of `ablated_word`.
    ScoreSequence {
        node: NodeId,
        text: String,
        ablated_word: Option<Range<usize>>,
    },
    ScorePrompt,
    /// The tokens that append `text` to a response. `is_first` is true if the response is empty.
    Tokenize {
        text: String,
        is_first: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct TopKRequest {
    pub top_k: usize,
    pub prefixes: Vec<PrefixRequest>,
    /// The revision of the experts whose log-probabilities the tree already has. Any other is an error.
    pub experts_revision: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PrefixRequest {
    pub id: PrefixId,
    /// The response so far.
    pub tokens: Vec<TokenId>,
    /// Returned as candidates even if they are outside the top k.
    pub required_tokens: Vec<TokenId>,
    pub filters: Vec<NucleusFilter>,
}

/// Classifier scores for candidates of the step at `node`.
#[derive(Clone, Debug, PartialEq)]
pub struct ScoreRequest {
    pub node: NodeId,
    /// The response so far.
    pub tokens: Vec<TokenId>,
    pub exact: Vec<TokenId>,
    /// These may get estimates, which reuse the forward pass of `exact[0]`.
    pub estimate: Vec<TokenId>,
    /// The step's other candidates without final scores. Only a batched classifier scores them.
    pub remaining: Vec<TokenId>,
}

impl ScoreRequest {
    /// The candidates to score, `exact` first.
    pub fn list_candidates(&self, is_batched: bool) -> Vec<TokenId> {
        [&self.exact[..], &self.estimate, if is_batched { &self.remaining } else { &[] }].concat()
    }
}
