//! Finds an inventory's files, and the names that reclass gives them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::InventoryError;

/// Twenty times a fleet of 5,000 nodes with a class each. It also stops links that multiply a folder.
pub const MAX_ENTRIES: usize = 200_000;

/// How many names an error offers.
const SUGGESTIONS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Naming {
    /// `a/b.yml` is `b`.
    Nodes,
    /// `a/b.yml` and `a/b/init.yml` are `a.b`.
    Classes,
}

/// The YAML files below a folder, by name.
#[derive(Default)]
pub struct Catalogue {
    files: BTreeMap<String, Vec<PathBuf>>,
    entries: usize,
}

impl Catalogue {
    /// A missing folder is empty.
    pub fn list(folder: &Path, naming: Naming) -> Result<Self, InventoryError> {
        let mut catalogue = Self::default();
        if folder.exists() {
            catalogue.walk(folder, "", naming, &mut Vec::new())?;
        }
        Ok(catalogue)
    }

    /// Two files with one name matter only to those who ask for it.
    pub fn file(&self, name: &str) -> Result<Option<&Path>, InventoryError> {
        match self.files.get(name).map(Vec::as_slice) {
            Some([one, other, ..]) => {
                Err(InventoryError::Ambiguous { first: one.min(other).clone(), second: one.max(other).clone() })
            }
            files => Ok(files.and_then(<[_]>::first).map(PathBuf::as_path)),
        }
    }

    /// What exists, for an error message. Names that start like `wanted` come first.
    pub fn offer(&self, wanted: &str) -> String {
        let shared =
            |name: &str| name.bytes().zip(wanted.bytes()).take_while(|(a, b)| a.eq_ignore_ascii_case(b)).count();
        let mut names: Vec<_> = self.files.keys().collect();
        names.sort_by_cached_key(|name| std::cmp::Reverse(shared(name)));
        let shown: Vec<_> = names.iter().take(SUGGESTIONS).map(|name| name.escape_debug().to_string()).collect();
        match names.len() - shown.len() {
            _ if shown.is_empty() => "none".into(),
            0 => shown.join(", "),
            more => format!("{} and {more} more", shown.join(", ")),
        }
    }

    /// `above` holds the real paths of the folders being walked, so that a link back to one is left alone.
    fn walk(
        &mut self,
        folder: &Path,
        prefix: &str,
        naming: Naming,
        above: &mut Vec<PathBuf>,
    ) -> Result<(), InventoryError> {
        let unreadable = |source| InventoryError::List { folder: folder.into(), source };
        let real = folder.canonicalize().map_err(unreadable)?;
        if above.contains(&real) {
            return Ok(());
        }
        above.push(real);
        for entry in fs::read_dir(folder).map_err(unreadable)? {
            self.entries += 1;
            if self.entries > MAX_ENTRIES {
                return Err(InventoryError::TooManyFiles { folder: folder.into() });
            }
            let entry = entry.map_err(unreadable)?;
            let (name, path, kind) = (entry.file_name(), entry.path(), entry.file_type().map_err(unreadable)?);
            let Some(name) = name.to_str().filter(|name| !name.starts_with('.')) else { continue };
            if kind.is_dir() || kind.is_symlink() && path.is_dir() {
                self.walk(&path, &format!("{prefix}{name}."), naming, above)?;
            } else if let Some(stem) = name.strip_suffix(".yml").or_else(|| name.strip_suffix(".yaml")) {
                let name = match (naming, prefix.strip_suffix('.')) {
                    (Naming::Nodes, _) => stem.into(),
                    (Naming::Classes, Some(parent)) if stem == "init" => parent.into(),
                    (Naming::Classes, _) => format!("{prefix}{stem}"),
                };
                self.files.entry(name).or_default().push(path);
            }
        }
        above.pop();
        Ok(())
    }
}
