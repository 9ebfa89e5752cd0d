//! Why a node's classes cannot be gathered.

use std::io;
use std::path::PathBuf;

use super::catalogue::MAX_ENTRIES;

/// A fault in the layout of an inventory, or in the way its files include each other.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message explains its variant and its fields")]
pub enum InventoryError {
    #[error("{}: not a reclass inventory, as it has no nodes/; name the folder that holds nodes/ and classes/, or a file", folder.display())]
    NotAnInventory { folder: PathBuf },
    #[error("{}: cannot list the folder", folder.display())]
    List { folder: PathBuf, source: io::Error },
    #[error("{}: more than the limit of {MAX_ENTRIES} files and folders; move out what is not inventory", folder.display())]
    TooManyFiles { folder: PathBuf },
    #[error("{} is an inventory, so choose a node with --node; it has {known}", folder.display())]
    NodeNeeded { folder: PathBuf, known: String },
    #[error("{}: no node is named {node}; add nodes/{node}.yml or choose another with --node; it has {known}", folder.display())]
    NoSuchNode { folder: PathBuf, node: String, known: String },
    #[error("{} and {} define the same name; remove or rename one", first.display(), second.display())]
    Ambiguous { first: PathBuf, second: PathBuf },
    #[error("{}: {chain}: no such class; add its file under classes/, or correct the name; the nearest are {known}", file.display())]
    NoSuchClass { file: PathBuf, chain: String, known: String },
    #[error("{}: {chain}: the classes include each other; remove one of these entries", file.display())]
    Cycle { file: PathBuf, chain: String },
    #[error("{}: {place} should be {expected}, not {found}", file.display())]
    Shape { file: PathBuf, place: &'static str, expected: &'static str, found: &'static str },
    #[error("{}: `classes` needs an inventory; move the file into a nodes/ folder that has classes/ beside it, or remove the key", file.display())]
    LoneFile { file: PathBuf },
}
