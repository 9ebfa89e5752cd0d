//! The `granary.v1` gRPC API, generated from the .proto files beside this crate.

#![allow(missing_docs, reason = "generated code; the .proto files carry the documentation")]
#![allow(clippy::allow_attributes_without_reason, reason = "generated code")]

tonic::include_proto!("granary.v1");

/// The API's encoded file descriptors, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");

mod codec;
