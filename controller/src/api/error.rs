//! The API server's errors, sorted by what can be done about them.

use std::error::Error;

use kube::{
    config::KubeconfigError,
    core::response::{Status, StatusCause},
};

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    /// Retrying helps.
    #[error("the API server is unavailable: {0}")]
    Unavailable(String),
    /// Retrying helps after looking again.
    #[error("it changed while it was being written")]
    Stale,
    /// Retrying helps only if the cluster's rules change.
    #[error("the API server refused it: {message}")]
    Refused { code: u16, message: String, causes: Vec<StatusCause> },
    /// The object is valid. Retrying helps once its address or port is free.
    #[error("the API server refused it: {0}")]
    Allocated(String),
}

impl ApiError {
    /// Whether it is a validation failure, all of whose causes pass a test.
    pub(super) fn is_only(&self, test: impl Fn(&StatusCause) -> bool) -> bool {
        matches!(self, Self::Refused { code: 422, causes, .. } if !causes.is_empty() && causes.iter().all(test))
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => (*status).into(),
            other => Self::Unavailable(root_cause(&other)),
        }
    }
}

impl From<Status> for ApiError {
    fn from(Status { code, reason, message, details, .. }: Status) -> Self {
        let causes = details.map(|details| details.causes).unwrap_or_default();
        match code {
            409 => Self::Stale,
            422 if causes.iter().any(|cause| cause.field == "metadata.uid") => Self::Stale,
            // A body that does not fit the schema is answered with 500, though no retry can mend it.
            500 if message.starts_with("failed to create typed patch object") => {
                Self::Refused { code, message, causes }
            }
            // A load balancer's "not found" must not pass for the object being gone.
            404 if reason != "NotFound" => Self::Unavailable("something else answers 404 in its place".into()),
            401 | 408 | 429 | 500.. => Self::Unavailable(message),
            _ => {
                let message = causes.iter().fold(message, |message, cause| match dumped_value(&cause.message) {
                    Some(dump) => message.replace(dump, "(not shown)"),
                    None => message,
                });
                Self::Refused { code, message, causes }
            }
        }
    }
}

/// A whole structure that a validation message quotes. It may hold environment values or a Secret's data.
fn dumped_value(message: &str) -> Option<&str> {
    let (start, end) = (message.find('{')?, message.rfind('}')?);
    // In a quoted value or its explanation, braces belong to text such as a regular expression.
    message.get(start..=end).filter(|_| !message[..start].contains('"'))
}

/// The innermost cause, since kube's errors repeat each cause in the one around it.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let innermost = std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error);
    innermost.to_string()
}

/// The YAML parser's errors quote the file, which holds credentials.
pub(super) fn without_excerpt(error: KubeconfigError) -> anyhow::Error {
    match error {
        KubeconfigError::ReadConfig(cause, _) => cause.into(),
        _ => anyhow::anyhow!("it is not a valid kubeconfig: check it with `kubectl config view`"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_api_servers_own_404_says_that_an_object_is_gone() {
        let answer = |reason| ApiError::from(Status::failure("not found", reason).with_code(404));
        assert!(matches!(answer("NotFound"), ApiError::Refused { code: 404, .. }));
        assert!(matches!(answer("Failed to parse error data"), ApiError::Unavailable(_)));
    }
}
