//! Why a document could not be read.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use super::{MAX_BYTES, MAX_DEPTH};

/// A [`Fault`], with its file and line where they are known.
#[derive(Debug)]
pub struct Error {
    file: Option<PathBuf>,
    line: Option<usize>,
    fault: Fault,
}

/// What is wrong with a document. Only [`Fault::Read`] can pass without an edit.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// The operating system refused.
    #[error("cannot read the file")]
    Read(#[source] io::Error),
    /// Past [`MAX_BYTES`].
    #[error("larger than the limit of {} MiB; split it", MAX_BYTES >> 20)]
    TooLarge,
    /// Another encoding, or not text at all.
    #[error("not UTF-8 text (UTF-16 or Latin-1, perhaps); save it in the UTF-8 encoding")]
    Encoding,
    /// A tab where YAML wants spaces.
    #[error("YAML does not allow a tab here; indent with spaces")]
    Tab,
    /// U+00A0 where YAML wants a space, as text pasted from a web page has.
    #[error("a no-break space (U+00A0) is not a space to YAML; retype this line's spaces, or quote the text")]
    NoBreakSpace,
    /// Any other breach of YAML's grammar.
    #[error("invalid YAML: {0}")]
    Syntax(String),
    /// One key twice in a map.
    #[error("duplicate key; remove or rename one of the two")]
    DuplicateKey,
    /// A list or map as a key, which is how an unrendered `{{ template }}` reads.
    #[error("a key must be text, not a list or a map; quote any value that starts with `{{{{`")]
    ComplexKey,
    /// A `<<` key with something other than maps.
    #[error("the merge key `<<` takes a map or a list of maps")]
    Merge,
    /// A tag other than YAML's core ones, or one that does not fit its value.
    #[error("unsupported tag; quote any value that starts with `!`")]
    Tag,
    /// A second document.
    #[error("several YAML documents in one file; remove this `---` or split the file")]
    SeveralDocuments,
    /// An alias inside its own anchor.
    #[error("an alias refers to the value that contains it; move it outside")]
    RecursiveAlias,
    /// Past [`MAX_DEPTH`].
    #[error("nested deeper than the limit of {MAX_DEPTH} levels; flatten it")]
    TooDeep,
    /// More values than this kind of document may hold.
    #[error("more than the limit of {0} values, with aliases expanded; move bulky data out")]
    TooManyValues(usize),
    /// Aliases copy more than this kind of document may.
    #[error("aliases expand past the limit of {values} values or {} MiB; use fewer", bytes >> 20)]
    TooManyAliases {
        /// How many values they may copy.
        values: usize,
        /// How much text.
        bytes: usize,
    },
}

impl Error {
    pub(super) fn new(fault: Fault) -> Self {
        Error { file: None, line: None, fault }
    }

    pub(super) fn at(line: usize, fault: Fault) -> Self {
        Error { file: None, line: Some(line), fault }
    }

    /// Names the file that the text came from.
    pub fn in_file(self, path: &Path) -> Self {
        Error { file: Some(path.to_owned()), ..self }
    }

    /// The line at fault, counted from 1.
    pub fn line(&self) -> Option<usize> {
        self.line
    }

    /// What is wrong.
    pub fn fault(&self) -> &Fault {
        &self.fault
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = &self.file {
            write!(f, "{}: ", file.display())?;
        }
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        self.fault.fmt(f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.fault.source()
    }
}
