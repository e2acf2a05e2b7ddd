//! File mutations for fuzz tests: of bytes, like disk corruption, and of parsed values, like a bad edit.

use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};
use tempfile::TempDir;

#[derive(Clone, Debug)]
pub enum Mutation {
    SetByte(Index, u8),
    /// In the first or last 1,000 bytes, where binary formats have their headers and footers.
    SetByteNearBoundary(Index, u8),
    Truncate(Index),
    Replace(Index, Value),
    Remove(Index),
    /// Overwrites one value with another that has the same key.
    Copy(Index, Index),
}

pub fn generate_mutations() -> impl Strategy<Value = Vec<Mutation>> {
    let values = json!([
        0,
        1,
        2,
        3,
        7,
        499,
        65536,
        4294967295u64,
        u64::MAX,
        -1,
        0.5,
        -0.5,
        1e-300,
        1e300,
        -1e38,
        "",
        "\u{1b}é",
        true,
        null,
        [],
        {}
    ]);
    let values: Vec<Value> = serde_json::from_value(values).unwrap();
    let generate_byte = || prop_oneof![any::<u8>(), Just(0), Just(0xFF), Just(0x7F)];
    let mutation = prop_oneof![
        2 => (any::<Index>(), generate_byte()).prop_map(|(index, byte)| Mutation::SetByte(index, byte)),
        2 => (any::<Index>(), generate_byte()).prop_map(|(index, byte)| Mutation::SetByteNearBoundary(index, byte)),
        1 => any::<Index>().prop_map(Mutation::Truncate),
        12 => (any::<Index>(), prop::sample::select(values)).prop_map(|(index, value)| Mutation::Replace(index, value)),
        3 => any::<Index>().prop_map(Mutation::Remove),
        5 => any::<[Index; 2]>().prop_map(|[from, to]| Mutation::Copy(from, to)),
    ];
    prop::collection::vec(mutation, 1..3)
}

fn list_files(path: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = path
        .read_dir()
        .map_or(vec![path.into()], |entries| entries.map(|entry| entry.unwrap().path()).collect());
    files.sort();
    files
}

/// Copies a file or a directory. Returns the temporary directory and the path of the copy.
pub fn copy_to_temporary_directory(original: impl AsRef<Path>) -> (TempDir, String) {
    let (original, directory) = (original.as_ref(), tempfile::tempdir().unwrap());
    let get_destination = |file: &Path| directory.path().join(file.file_name().unwrap());
    list_files(original).iter().for_each(|file| _ = std::fs::copy(file, get_destination(file)).unwrap());
    let copy = if original.is_dir() { directory.path().into() } else { get_destination(original) };
    (directory, copy.display().to_string())
}

/// Like [`copy_to_temporary_directory`], then applies `mutations` to the file at `file_index`.
pub fn copy_and_mutate(
    original: impl AsRef<Path>,
    file_index: Index,
    mutations: &[Mutation],
) -> (TempDir, String) {
    let (directory, copy) = copy_to_temporary_directory(original);
    let file = file_index.get(&list_files(copy.as_ref())).clone();
    let extension = file.extension().unwrap().to_str().unwrap();
    let bytes = mutations
        .iter()
        .fold(std::fs::read(&file).unwrap(), |bytes, mutation| mutation.apply(bytes, extension));
    std::fs::write(file, bytes).unwrap();
    (directory, copy)
}

impl Mutation {
    fn apply(&self, mut bytes: Vec<u8>, extension: &str) -> Vec<u8> {
        let length = bytes.len();
        match self {
            _ if bytes.is_empty() => {}
            Self::SetByte(index, byte) => bytes[index.index(length)] = *byte,
            Self::SetByteNearBoundary(index, byte) => {
                bytes[(1000 * length + index.index(2000) - 1000) % length] = *byte
            }
            Self::Truncate(index) => bytes.truncate(index.index(length)),
            Self::Replace(index, _) | Self::Remove(index) | Self::Copy(_, index) => {
                match self.edit_file(&bytes, extension) {
                    Some(edited) => return edited,
                    None => bytes[index.index(length.min(8000))] ^= 1 << index.index(8),
                }
            }
        }
        bytes
    }

    fn edit_file(&self, bytes: &[u8], extension: &str) -> Option<Vec<u8>> {
        let apply_edit = |mut value: Value| self.edit(&mut value).map(|()| value);
        match extension {
            "json" => serde_json::to_vec(&apply_edit(serde_json::from_slice(bytes).ok()?)?).ok(),
            "toml" => {
                toml::to_string(&apply_edit(toml::from_slice(bytes).ok()?)?).ok().map(String::into_bytes)
            }
            "jsonl" => {
                let rows =
                    serde_json::Deserializer::from_slice(bytes).into_iter().collect::<Result<_, _>>().ok()?;
                Some(
                    apply_edit(Value::Array(rows))?
                        .as_array()?
                        .iter()
                        .flat_map(|row| format!("{row}\n").into_bytes())
                        .collect(),
                )
            }
            "safetensors" => {
                let (length, rest) = bytes.split_first_chunk()?;
                let (header, tensors) = rest.split_at_checked(u64::from_le_bytes(*length) as usize)?;
                let header = self.edit_file(header, "json")?;
                Some([&(header.len() as u64).to_le_bytes(), &header[..], tensors].concat())
            }
            _ => None,
        }
    }

    fn edit(&self, root: &mut Value) -> Option<()> {
        let (Self::Replace(index, _) | Self::Remove(index) | Self::Copy(_, index)) = self else {
            return None;
        };
        // Pointers are grouped by their path without indices. Otherwise a case's thousands of scores would
        // receive nearly all mutations.
        let mut groups = std::collections::BTreeMap::<_, Vec<_>>::new();
        for pointer in list_pointers(root, String::new()) {
            groups
                .entry(pointer.replace(|character: char| character.is_ascii_digit(), ""))
                .or_default()
                .push(pointer);
        }
        let group = groups.values().nth(index.index(groups.len().max(1)))?;
        let pointer = &group[index.index(1 << 30) % group.len()];
        match self {
            Self::Replace(_, value) => *root.pointer_mut(pointer)? = value.clone(),
            Self::Copy(from, _) => {
                *root.pointer_mut(pointer)? = root.pointer(&group[from.index(group.len())])?.clone()
            }
            Self::SetByte(..) | Self::SetByteNearBoundary(..) | Self::Truncate(_) => return None,
            Self::Remove(_) => match pointer
                .rsplit_once('/')
                .and_then(|(parent, key)| Some((root.pointer_mut(parent)?, key)))?
            {
                (Value::Array(items), key) => drop(items.remove(key.parse().ok()?)),
                (fields, key) => drop(fields.as_object_mut()?.remove(key)),
            },
        }
        Some(())
    }
}

fn list_pointers(value: &Value, parent_pointer: String) -> Vec<String> {
    let items =
        value.as_array().into_iter().flatten().enumerate().map(|(index, item)| (index.to_string(), item));
    let fields = value.as_object().into_iter().flatten().map(|(name, field)| (name.clone(), field));
    let list_descendants = |(name, child)| {
        [list_pointers(child, format!("{parent_pointer}/{name}")), vec![format!("{parent_pointer}/{name}")]]
            .concat()
    };
    items.chain(fields).flat_map(list_descendants).collect()
}
