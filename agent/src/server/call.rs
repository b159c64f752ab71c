//! A request as routes see it: its path in one canonical spelling, and its parameters.

use std::borrow::Cow;

use hyper::Method;
use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;

pub struct Call<'a> {
    head: &'a Parts,
    /// Decoded, with no empty, `.` or `..` segment and no trailing slash, in the caller's letter case.
    pub spelt_path: Cow<'a, str>,
    /// The same in lower case. Every decision is made on this.
    pub path: Cow<'a, str>,
}

impl<'a> Call<'a> {
    pub fn new(head: &'a Parts) -> Self {
        let spelt_path = normalise(head.uri.path());
        let lower = !spelt_path.bytes().any(|byte| byte.is_ascii_uppercase());
        let path = if lower { spelt_path.clone() } else { spelt_path.to_ascii_lowercase().into() };
        Self { head, spelt_path, path }
    }

    pub fn method(&self) -> &Method {
        &self.head.method
    }

    pub fn reads(&self) -> bool {
        matches!(self.head.method, Method::GET | Method::HEAD)
    }

    /// A value that is not text reads as empty.
    pub fn header(&self, name: &'static str) -> Option<&'a str> {
        self.head.headers.get(name).map(|value| value.to_str().unwrap_or_default())
    }

    /// Compares in constant time.
    pub fn header_matches(&self, name: &'static str, secret: &str) -> Option<bool> {
        let given = self.header(name)?;
        let difference = given.bytes().zip(secret.bytes()).fold(0, |sum, (ours, theirs)| sum | (ours ^ theirs));
        Some(given.len() == secret.len() && difference == 0)
    }

    /// A request that came through a proxy may be a forged one.
    pub fn was_proxied(&self) -> bool {
        self.head.headers.contains_key("x-forwarded-for")
    }

    pub fn parameters(&self) -> impl Iterator<Item = (Cow<'a, str>, Cow<'a, str>)> + use<'a> {
        form_urlencoded::parse(self.head.uri.query().unwrap_or_default().as_bytes())
    }

    pub fn parameter(&self, name: &str) -> Option<Cow<'a, str>> {
        self.parameters().find(|(it, value)| it == name && !value.is_empty()).map(|(_, value)| value)
    }
}

pub fn normalise(path: &str) -> Cow<'_, str> {
    let doubled = path.as_bytes().windows(2).any(|pair| pair == b"//");
    if path.starts_with('/')
        && !path.ends_with('/')
        && !doubled
        && !path.bytes().any(|byte| matches!(byte, b'%' | b'.'))
    {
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
            assert_eq!(super::normalise(spelling), "/a/b", "{spelling}");
        }
        assert_eq!(super::normalise("/"), "");
    }
}
