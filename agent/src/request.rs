//! A request as routes see it: its path in one canonical spelling, and its parameters.

use std::borrow::Cow;

use hyper::Method;
use hyper::header::HeaderValue;
use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;

pub struct MetadataRequest<'a> {
    head: &'a Parts,
    /// Decoded, with no empty, `.` or `..` segment and no trailing slash, in the caller's letter case.
    pub spelt_path: Cow<'a, str>,
    /// The same in lower case. Every decision is made on this.
    pub path: Cow<'a, str>,
}

impl<'a> MetadataRequest<'a> {
    pub fn new(head: &'a Parts) -> Self {
        let spelt_path = normalize(head.uri.path());
        let has_upper_case = spelt_path.bytes().fold(false, |found, byte| found | byte.is_ascii_uppercase());
        let path = if has_upper_case { spelt_path.to_ascii_lowercase().into() } else { spelt_path.clone() };
        Self { head, spelt_path, path }
    }

    /// `None` unless the request spells its path exactly as `canonical_path`, which must be normal and in lower case.
    pub(crate) fn with_exact_path(head: &'a Parts, canonical_path: &'static str) -> Option<Self> {
        let request = Self { head, spelt_path: canonical_path.into(), path: canonical_path.into() };
        (head.uri.path() == canonical_path).then_some(request)
    }

    pub fn method(&self) -> &Method {
        &self.head.method
    }

    pub fn is_get_or_head(&self) -> bool {
        matches!(self.head.method, Method::GET | Method::HEAD)
    }

    /// An alias of [`Self::is_get_or_head`].
    pub fn reads(&self) -> bool {
        self.is_get_or_head()
    }

    /// A value that is not text reads as empty.
    pub fn header(&self, name: &'static str) -> Option<&'a str> {
        Some(find_header(self.head, name)?.to_str().unwrap_or_default())
    }

    /// Compares in constant time. `None` if the header is missing.
    pub fn header_matches(&self, name: &'static str, secret: &str) -> Option<bool> {
        let given = self.header(name)?;
        let mut difference = 0;
        for (given_byte, secret_byte) in given.bytes().zip(secret.bytes()) {
            difference |= given_byte ^ secret_byte;
        }
        Some(given.len() == secret.len() && difference == 0)
    }

    /// A request that came through a proxy may be a forged one.
    pub fn was_proxied(&self) -> bool {
        self.header("x-forwarded-for").is_some()
    }

    pub(crate) fn query(&self) -> &'a str {
        self.head.uri.query().unwrap_or_default()
    }

    pub fn parameters(&self) -> impl Iterator<Item = (Cow<'a, str>, Cow<'a, str>)> + use<'a> {
        form_urlencoded::parse(self.query().as_bytes())
    }

    /// The first value of this parameter that is not empty.
    pub fn parameter(&self, name: &str) -> Option<Cow<'a, str>> {
        self.parameters().find(|(candidate, value)| candidate == name && !value.is_empty()).map(|(_, value)| value)
    }
}

/// A request has few headers, and looking through them costs less than parsing and hashing the name.
pub(crate) fn find_header<'a>(head: &'a Parts, name: &'static str) -> Option<&'a HeaderValue> {
    let (_, value) = head.headers.iter().find(|(own, _)| own.as_str().eq_ignore_ascii_case(name))?;
    Some(value)
}

pub(crate) fn normalize(path: &str) -> Cow<'_, str> {
    // Nearly every path is normal already, and then nothing is allocated.
    // With no early exit, the compiler checks many bytes at a time.
    let pairs = path.bytes().zip(path.bytes().skip(1));
    let has_empty_segment = pairs.fold(path.ends_with('/'), |found, pair| found | (pair == (b'/', b'/')));
    let has_escape_or_dot = path.bytes().fold(false, |found, byte| found | matches!(byte, b'%' | b'.'));
    if path.starts_with('/') && !has_empty_segment && !has_escape_or_dot {
        return path.into();
    }
    let mut normal = String::with_capacity(path.len());
    for segment in percent_decode_str(path).decode_utf8_lossy().split('/') {
        match segment {
            "" | "." => {}
            ".." => normal.truncate(normal.rfind('/').unwrap_or(0)),
            _ => normal.extend(["/", segment]),
        }
    }
    normal.into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn spellings_of_one_path_become_one() {
        for spelling in ["/a/b", "//a///b/", "/a/./b", "/x/../a/b", "/../a/b", "/%61%2Fb", "/a/x/%2e%2E/b"] {
            assert_eq!(super::normalize(spelling), "/a/b", "{spelling}");
        }
        assert_eq!(super::normalize("/"), "");
    }
}
