//! The columns that a command reads, and the headings that the user selected for them.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::heading::{format_headings, is_same_heading};

/// From a column's name to its heading in the file, as `--column NAME=HEADING` gives it.
pub type Columns = BTreeMap<String, String>;

/// A column's name, then the other headings that it is recognised by, in order of preference.
pub type Aliases = &'static [&'static str];

#[derive(Clone, Copy)]
pub struct Layout<'a> {
    /// Every column that is read. The header is the row with the first one, which also receives
    /// the lines of a text file.
    pub columns: &'static [Aliases],
    /// The columns of a file that has no header, if there may be such a file.
    pub headerless: &'static [&'static str],
    pub selected: &'a Columns,
}

impl Layout<'_> {
    pub(super) fn get_key_name(&self) -> &'static str {
        self.columns[0][0]
    }

    pub(super) fn check_selection(&self) -> Result<(), String> {
        let names: Vec<_> = self.columns.iter().map(|aliases| aliases[0]).collect();
        match self.selected.keys().find(|name| !names.contains(&name.as_str())) {
            Some(name) => {
                Err(format!("no column named {name} is read from it; NAME is one of {}", names.join(", ")))
            }
            None => Ok(()),
        }
    }

    /// The headings that a column may have in this file.
    pub(super) fn list_headings(&self, aliases: Aliases) -> Vec<&str> {
        self.selected.get(aliases[0]).map_or_else(|| aliases.to_vec(), |heading| vec![heading])
    }

    pub(super) fn is_key_heading(&self, heading: &str) -> bool {
        self.list_headings(self.columns[0]).iter().any(|expected| is_same_heading(expected, heading))
    }

    /// Copies each selected field to its column's name, in place of that column's other aliases.
    pub(super) fn apply_selection(&self, fields: &mut Map<String, Value>) -> Result<(), String> {
        let mut selections = Vec::new();
        for &aliases in self.columns {
            let Some(heading) = self.selected.get(aliases[0]) else { continue };
            let Some((_, value)) = fields.iter().find(|(key, _)| is_same_heading(key, heading)) else {
                return Err(format!(
                    "it has no column or field called {heading}; its headings are {}",
                    format_headings(fields.keys())
                ));
            };
            selections.push((aliases, value.clone()));
        }
        for (aliases, value) in selections {
            fields.retain(|key, _| !aliases.iter().any(|alias| is_same_heading(key, alias)));
            fields.insert(aliases[0].into(), value);
        }
        Ok(())
    }
}
