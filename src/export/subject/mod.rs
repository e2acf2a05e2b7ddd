//! One file for each subject of an export: the blocks of its document and, except for a case, its CSV rows.

pub mod ablation;
pub mod case_study;
pub mod chart;
pub mod comparison;
pub mod sweep;
