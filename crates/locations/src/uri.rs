//! URIs, their wildcards, and the prefixes that cover them.
//!
//! As in Cloud Storage, a name is taken as it is written: nothing is percent-decoded.

use std::fmt;

use collet_types::{Error, Result};

const MAX_BYTES: usize = 4096;
const AZURE_DOMAIN: &str = ".blob.core.windows.net";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scheme {
    File,
    Gcs,
    S3,
    Azure,
}

impl Scheme {
    const ALL: [Scheme; 4] = [Scheme::File, Scheme::Gcs, Scheme::S3, Scheme::Azure];

    fn opening(self) -> &'static str {
        match self {
            Scheme::File => "file:///",
            Scheme::Gcs => "gs://",
            Scheme::S3 => "s3://",
            Scheme::Azure => "azure://",
        }
    }

    /// How many segments name a bucket. Azure has an account and a container.
    fn bucket_segments(self) -> usize {
        match self {
            Scheme::File => 0,
            Scheme::Gcs | Scheme::S3 => 1,
            Scheme::Azure => 2,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Uri {
    pub scheme: Scheme,
    /// The bucket and the name. No segment is empty, `.` or `..`.
    pub path: String,
}

impl Uri {
    /// One that names a file, or several by a wildcard.
    pub fn parse(text: &str) -> Result<Self> {
        let uri = Self::split(text)?;
        if uri.path.is_empty() || uri.path.ends_with('/') || uri.key().is_empty() {
            return Err(invalid(text, "it names no file. End it with /* for those of a folder"));
        }
        if text.matches('*').count() > 1 {
            return Err(invalid(text, "it may have only one *"));
        }
        Ok(uri)
    }

    /// One that names all of a scheme, a bucket or a folder, or one file.
    pub fn prefix(text: &str) -> Result<Self> {
        if text.contains('*') {
            return Err(invalid(text, "an allowed location covers all below it, and takes no *"));
        }
        let Self { scheme, path } = Self::split(text)?;
        Ok(Self { scheme, path: path.trim_end_matches('/').into() })
    }

    fn split(text: &str) -> Result<Self> {
        if text.len() > MAX_BYTES {
            return Err(Error::invalid(format!("A URI may have at most {MAX_BYTES} bytes")));
        }
        let split = |scheme: Scheme| Some((scheme, text.strip_prefix(scheme.opening())?));
        let Some((scheme, path)) = Scheme::ALL.into_iter().find_map(split) else {
            return Err(invalid(text, "it must start with gs://, s3://, azure:// or file:///"));
        };
        for (place, segment) in path.split_terminator('/').enumerate() {
            if matches!(segment, "" | "." | "..") {
                return Err(invalid(text, "no part of its path may be empty, . or .."));
            }
            if segment.contains(|c: char| c.is_control() || c == '\\') {
                return Err(invalid(text, "it has a backslash or a control character"));
            }
            let in_name = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
            if place < scheme.bucket_segments() && !segment.chars().all(in_name) {
                return Err(invalid(text, "a bucket's name has only letters, digits, ., _ and -"));
            }
            if (scheme, place) == (Scheme::Azure, 0) && azure_account(segment).is_none() {
                return Err(invalid(text, format_args!("its host must be ACCOUNT{AZURE_DOMAIN}")));
            }
        }
        Ok(Self { scheme, path: path.into() })
    }

    /// Whether this prefix holds all that `uri` could match. It ends where a segment does.
    pub fn covers(&self, uri: &Uri) -> bool {
        let is_below =
            |rest: &str| self.path.is_empty() || rest.is_empty() || rest.starts_with('/');
        self.scheme == uri.scheme && uri.path.strip_prefix(&self.path).is_some_and(is_below)
    }

    /// The name within the bucket.
    pub fn key(&self) -> &str {
        let before = self.scheme.bucket_segments();
        self.path.splitn(before + 1, '/').nth(before).unwrap_or_default()
    }

    pub fn bucket(&self) -> &str {
        self.path[..self.path.len() - self.key().len()].trim_end_matches('/')
    }

    /// The key before and after the `*`.
    pub fn wildcard(&self) -> Option<(&str, &str)> {
        self.key().split_once('*')
    }

    pub fn matches(&self, other: &Uri) -> bool {
        let Some((start, end)) = self.path.split_once('*') else { return self.path == other.path };
        other.path.strip_prefix(start).is_some_and(|rest| rest.ends_with(end))
    }

    /// The innermost folder that holds all that it could match.
    pub fn folder(&self) -> Uri {
        let fixed = self.path.split('*').next().unwrap_or_default();
        Uri { scheme: self.scheme, path: fixed[..fixed.rfind('/').unwrap_or(0)].into() }
    }

    pub fn child(&self, name: &str) -> Uri {
        let path = if self.path.is_empty() { name.into() } else { format!("{}/{name}", self.path) };
        Uri { scheme: self.scheme, path }
    }

    pub fn with_key(&self, key: &str) -> Uri {
        Uri { scheme: self.scheme, path: self.bucket().into() }.child(key)
    }
}

impl fmt::Display for Uri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.scheme.opening(), self.path)
    }
}

pub fn azure_account(host: &str) -> Option<&str> {
    host.strip_suffix(AZURE_DOMAIN).filter(|name| !name.is_empty() && !name.contains('.'))
}

fn invalid(uri: &str, why: impl fmt::Display) -> Error {
    Error::invalid(format!("Invalid URI {uri:?}: {why}"))
}
