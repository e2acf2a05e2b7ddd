//! Guided decoding with a penalty of your own.
//!
//! A frozen language model proposes its top k tokens, a classifier scores each on its labels,
//! and your function turns that into a penalty. [`Decoder::generate`] runs the loop that the `steerscope`
//! explorer runs. Build with `--release`: unoptimised, the models are a hundred times slower.
//!
//! ```no_run
#![doc = include_str!("../examples/own_penalty.rs")]
//! ```

// The lower layers also hold what only the command calls.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

// `docs/architecture.md` describes these modules, and the order in which they may import each other.
mod api;
mod case;
mod catalog;
mod checkpoint;
mod classifier;
#[cfg(feature = "cli")]
mod cli;
mod device;
mod engine;
mod error;
#[cfg(feature = "cli")]
mod export;
mod guidance;
mod http;
mod hub;
mod labels;
mod language_model;
mod models;
mod name_list;
mod nn;
mod nucleus;
mod panics;
#[cfg(feature = "cli")]
mod presentation;
mod progress;
mod server;
mod statistics;
mod storage;
#[cfg(feature = "cli")]
mod study;
#[cfg(test)]
mod testing;
mod text;
mod token;
#[cfg(feature = "cli")]
mod train;
#[cfg(feature = "cli")]
mod tui;

pub use api::{
    Candidate, Category, Comparison, Decoder, DecoderBuilder, Device, Error, LabelScores, PerCategory,
    Profile, Request, Response, Scores, StepCandidate,
};
/// Only for the binary.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::main;

#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct LibraryPage;
