//! Join tokens: one string that lets a node enrol and tells it whom to trust.

use std::{fmt, str::FromStr};

use crate::tls::Pin;

const PREFIX: &str = "granary1";

/// A secret and the pin of the CA that honours it. It has no `Display`, so it cannot be logged by accident.
#[derive(Clone, PartialEq, Eq)]
pub struct JoinToken {
    /// Proves to the controller that an operator allowed the join.
    pub secret: String,
    /// Proves to the agent that it speaks to the right controller.
    pub pin: Pin,
}

impl JoinToken {
    /// The string that an operator hands to the node.
    pub fn reveal(&self) -> String {
        format!("{PREFIX}.{}.{}", self.secret, self.pin)
    }
}

impl fmt::Debug for JoinToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinToken").field("pin", &self.pin).finish_non_exhaustive()
    }
}

/// The text is not a join token.
#[derive(Debug, thiserror::Error)]
#[error("this is not a whole join token: pass the one line that `granary token create` printed")]
pub struct MalformedToken;

impl FromStr for JoinToken {
    type Err = MalformedToken;

    fn from_str(text: &str) -> Result<Self, MalformedToken> {
        match text.trim_start_matches('\u{feff}').trim().split('.').collect::<Vec<_>>()[..] {
            [PREFIX, secret, pin] => {
                Ok(Self { secret: secret.to_owned(), pin: pin.parse().map_err(|_| MalformedToken)? })
            }
            _ => Err(MalformedToken),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_survives_being_saved_but_not_being_cut() {
        let token = JoinToken { secret: "5ec4e7".into(), pin: Pin::of(b"a certificate") };
        let text = token.reveal();
        assert_eq!(format!("\u{feff}{text}\r\n").parse::<JoinToken>().unwrap(), token);
        assert!(text[..text.len() - 2].parse::<JoinToken>().is_err());
        assert!(!format!("{token:?}").contains("5ec4e7"));
    }
}
