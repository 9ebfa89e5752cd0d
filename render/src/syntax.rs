//! The forms of text that the API server and the manifest folder accept.

/// A rule for text, with the words that complete "must be".
pub(crate) struct Syntax {
    pub accepts: fn(&str) -> bool,
    pub description: &'static str,
}

pub(crate) const DNS_LABEL: Syntax = Syntax {
    accepts: |text| text.len() <= 63 && is_dns_word(text),
    description: "1 to 63 lower-case letters, digits or `-`, with no `-` at either end",
};

pub(crate) const DNS_NAME: Syntax = Syntax {
    accepts: |text| text.len() <= 253 && text.split('.').all(is_dns_word),
    description: "a DNS name in lower case",
};

/// One of the two halves of an object's name.
pub(crate) const NAME_PART: Syntax =
    Syntax { accepts: |text| (DNS_LABEL.accepts)(&text.replace('.', "-")), description: DNS_LABEL.description };

pub(crate) const PORT_NAME: Syntax = Syntax {
    accepts: |text| {
        let has_letter = text.bytes().any(|byte| byte.is_ascii_lowercase());
        text.len() <= 15 && is_dns_word(text) && has_letter && !text.contains("--")
    },
    description: "1 to 15 lower-case letters, digits or single inner `-`, with at least one letter",
};

pub(crate) const LABEL_KEY: Syntax = Syntax {
    accepts: |text| match text.split_once('/') {
        Some((prefix, name)) => (DNS_NAME.accepts)(prefix) && is_label_word(name),
        None => is_label_word(text),
    },
    description: "a label key: an optional `dns.name/`, then 1 to 63 letters, digits or inner `.`, `_`, `-`",
};

pub(crate) const LABEL_VALUE: Syntax = Syntax {
    accepts: |text| text.is_empty() || is_label_word(text),
    description: "a label value: up to 63 letters, digits or inner `.`, `_`, `-`",
};

/// Unlike a label's, its prefix may have capitals.
pub(crate) const ANNOTATION_KEY: Syntax = Syntax {
    accepts: |text| (LABEL_KEY.accepts)(&text.to_ascii_lowercase()),
    description: "an annotation key: an optional `dns.name/`, then 1 to 63 letters, digits or inner `.`, `_`, `-`",
};

pub(crate) const ANY_TEXT: Syntax = Syntax { accepts: |_| true, description: "text" };

pub(crate) const SOME_TEXT: Syntax = Syntax { accepts: |text| !text.is_empty(), description: "text that is not empty" };

/// A key in a ConfigMap or a Secret.
pub(crate) const DATA_KEY: Syntax = Syntax {
    accepts: |text| {
        (1..=253).contains(&text.len()) && text.bytes().all(is_word_byte) && text != "." && !text.starts_with("..")
    },
    description: "1 to 253 letters, digits, `.`, `_` or `-`, and not `.` or start with `..`",
};

/// Where a key of a ConfigMap or a Secret appears in its volume.
pub(crate) const ITEM_PATH: Syntax = Syntax {
    accepts: |text| !text.is_empty() && !text.starts_with("..") && (SUB_PATH.accepts)(text),
    description: SUB_PATH.description,
};

/// The fields of its own pod that a variable can take.
pub(crate) const FIELD_PATH: Syntax = Syntax {
    accepts: |text| match text.strip_suffix("']").and_then(|text| text.split_once("['")) {
        Some(("metadata.labels", key)) => (LABEL_KEY.accepts)(key),
        Some(("metadata.annotations", key)) => (ANNOTATION_KEY.accepts)(key),
        _ => matches!(
            text.split_once('.'),
            Some(
                ("metadata", "name" | "namespace" | "uid")
                    | ("spec", "nodeName" | "serviceAccountName")
                    | ("status", "hostIP" | "hostIPs" | "podIP" | "podIPs")
            )
        ),
    },
    description: "one of: metadata.name, metadata.namespace, metadata.uid, metadata.labels['KEY'], \
                  metadata.annotations['KEY'], spec.nodeName, spec.serviceAccountName, status.hostIP, \
                  status.hostIPs, status.podIP, status.podIPs",
};

pub(crate) const RESOURCE_NAME: Syntax = Syntax {
    accepts: |text| {
        let named = text.starts_with("hugepages-") || text.contains('/');
        matches!(text, "cpu" | "memory" | "ephemeral-storage") || named && (LABEL_KEY.accepts)(text)
    },
    description: "cpu, memory, ephemeral-storage, hugepages-SIZE or a device such as `example.org/gpu`",
};

/// The name of a role or a binding, which also names its file.
pub(crate) const ROLE_NAME: Syntax = Syntax {
    accepts: |text| (FILE_NAME.accepts)(&text.replace([':', '@'], "_")),
    description: "1 to 255 letters, digits, `:`, `@`, `.`, `_` or `-`, with no `.` or `-` in front",
};

pub(crate) const VARIABLE_NAME: Syntax = Syntax {
    accepts: |text| !text.is_empty() && text.bytes().all(|b| matches!(b, b' '..=b'~') && b != b'='),
    description: "printable ASCII without `=`, and not empty",
};

pub(crate) const IMAGE_PART: Syntax = Syntax {
    accepts: |text| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic()),
    description: "printable ASCII without spaces, and not empty",
};

pub(crate) const MOUNT_PATH: Syntax =
    Syntax { accepts: |text| !text.is_empty(), description: "a path in the container" };

pub(crate) const HOST_PATH: Syntax =
    Syntax { accepts: |text| text.starts_with('/') && !steps_back(text), description: "an absolute path without `..`" };

pub(crate) const SUB_PATH: Syntax =
    Syntax { accepts: |text| !text.starts_with('/') && !steps_back(text), description: "a relative path without `..`" };

/// Part of a path in the manifest folder: it cannot lead elsewhere, hide, or pass for an option.
pub(crate) const FILE_NAME: Syntax = Syntax {
    accepts: |text| (1..=255).contains(&text.len()) && !text.starts_with(['.', '-']) && text.bytes().all(is_word_byte),
    description: "usable as a file name: 1 to 255 letters, digits, `.`, `_` or `-`, with no `.` or `-` in front",
};

/// A host name as part of an object's name: `Cmp_01.example` gives `cmp-01-example`.
pub(crate) fn dashed(host: &str) -> String {
    host.to_ascii_lowercase().replace(['.', '_'], "-")
}

fn is_dns_word(text: &str) -> bool {
    has_plain_ends(text) && text.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

fn is_label_word(text: &str) -> bool {
    text.len() <= 63 && has_plain_ends(text) && text.bytes().all(is_word_byte)
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_' | b'-')
}

fn has_plain_ends(text: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(plain) && text.ends_with(plain)
}

fn steps_back(path: &str) -> bool {
    path.split('/').any(|part| part == "..")
}
