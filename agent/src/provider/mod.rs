//! What every cloud's exchange needs: the pod's projected token, a way to the provider, and a wary reading of replies.

mod answer;
mod assertion;
mod transport;

pub use answer::{Answer, seconds};
pub use assertion::{Assertion, TokenFile, claims};
pub use transport::{Transport, client_builder, parse_certificates, send};
