//! A manifest as a file: a line that says who wrote it, then YAML.

use serde_transcode::Transcoder;

use crate::Manifest;

const BEFORE_INSTANCE: &str = "# Written by Granary, instance ";
const AFTER_INSTANCE: &str = ". Edits will be overwritten.";

impl Manifest {
    /// The content of this object's file.
    pub fn file_text(&self, instance: &str) -> String {
        let json = self.json.get();
        if self.is_plain_file() {
            return serde_json::from_str(json).unwrap_or_default();
        }
        let mut text = format!("{BEFORE_INSTANCE}{}{AFTER_INSTANCE}\n", instance.escape_debug());
        let header = text.len();
        text.reserve(json.len() * 2);

        // Readers disagree about the edges of block scalars, but not about quoted ones.
        let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
        let mut source = serde_json::Deserializer::from_str(json);
        let object = Transcoder::new(&mut source);
        if serde_saphyr::to_fmt_writer_with_options(&mut text, &object, options).is_err() {
            // JSON is YAML too, only harder to read.
            text.truncate(header);
            text.extend([json, "\n"]);
        }
        text
    }
}

/// The instance that wrote a file starting with `text`, or `None` if Granary did not write it.
pub fn file_instance(text: &[u8]) -> Option<&str> {
    let rest = text.strip_prefix(BEFORE_INSTANCE.as_bytes())?;
    let line = rest.split(|byte| matches!(byte, b'\n' | b'\r')).next()?;
    str::from_utf8(line).ok()?.strip_suffix(AFTER_INSTANCE)
}
