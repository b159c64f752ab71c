//! The sidecar: answers cloud metadata requests with credentials got for the pod's service-account token.
//!
//! A request goes from [`server`] to one of the [`clouds`], which asks its [`cache`], which calls the
//! [`provider`] when it must. The server and the cache know no cloud. Everything runs on one thread.

pub mod cache;
pub mod check;
pub mod clouds;
pub mod config;
pub mod failure;
pub mod logging;
mod metrics;
pub mod options;
pub mod probe;
pub mod provider;
pub mod server;
