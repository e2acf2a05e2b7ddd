//! Pausing, single-stepping and playback. Each is a limit on the number of tokens in the texts.

use std::time::{Duration, Instant};

use crate::guidance::check_range;
use crate::text::number;

const DEFAULT_TOKENS_PER_SECOND: f64 = 6.0;

#[derive(Default)]
pub struct PlaybackState {
    /// Indexed by `Side`.
    token_limits: Option<[usize; 2]>,
    /// Kept during a pause, so that resuming continues the playback.
    tokens_per_second: Option<f64>,
    next_token_time: Option<Instant>,
}

/// Parses a rate in tokens per second.
pub fn parse_playback_rate(text: &str) -> Result<f64, String> {
    let tokens_per_second = number::parse(text)?;
    check_range("the playback rate", tokens_per_second, 0.1, 1000.0).map_err(|error| error.to_string())?;
    Ok(tokens_per_second)
}

impl PlaybackState {
    pub fn get_token_limits(&self) -> [Option<usize>; 2] {
        self.token_limits.map_or([None; 2], |limits| limits.map(Some))
    }

    pub fn get_tokens_per_second(&self) -> f64 {
        self.tokens_per_second.unwrap_or(DEFAULT_TOKENS_PER_SECOND)
    }

    pub fn get_next_deadline(&self) -> Option<Instant> {
        self.next_token_time
    }

    pub fn is_playing(&self) -> bool {
        self.next_token_time.is_some()
    }

    pub fn is_paused(&self) -> bool {
        self.token_limits.is_some() && !self.is_playing()
    }

    pub fn is_playback_paused(&self) -> bool {
        self.is_paused() && self.tokens_per_second.is_some()
    }

    pub fn start_playback(&mut self, tokens_per_second: f64) {
        (self.token_limits, self.tokens_per_second) = (Some([0; 2]), Some(tokens_per_second));
        self.resume_playback();
    }

    pub fn resume_playback(&mut self) {
        self.next_token_time = Some(Instant::now());
    }

    pub fn pause_at(&mut self, token_limits: [usize; 2]) {
        (self.token_limits, self.next_token_time) = (Some(token_limits), None);
    }

    /// Ends a pause or a playback.
    pub fn clear_limits(&mut self) {
        *self = Self::default();
    }

    /// Returns whether the limits were raised by one token.
    pub fn advance_if_due(&mut self, now: Instant) -> bool {
        let Some(due_time) = self.next_token_time.filter(|time| *time <= now) else { return false };
        let token_interval = Duration::from_secs_f64(self.get_tokens_per_second().recip());
        self.next_token_time = Some(now.max(due_time + token_interval));
        self.token_limits = self.token_limits.map(|limits| limits.map(|limit| limit + 1));
        true
    }
}
