//! The `NET.` functions that take a URL apart. They accept any text, and change no letter of it.

use collet_functions::builtin;
use psl::Psl;

#[builtin("NET.HOST(STRING) -> STRING COLLATED")]
fn host(url: &str) -> Option<&str> {
    let url = url.trim_ascii();
    let after_scheme = url.split_once(':').filter(|(scheme, _)| !scheme.contains(['/', '?', '#']));
    let rest = after_scheme.map_or(url, |(_, rest)| rest).strip_prefix("//").unwrap_or(url);
    let authority = rest.split(['/', '\\', '?', '#']).next()?;
    let host_and_port = authority.rsplit('@').next()?;
    // The colons of an IPv6 address start no port.
    let skipped = if host_and_port.starts_with('[') { host_and_port.find(']') } else { Some(0) };
    let port = skipped.and_then(|start| Some(start + host_and_port[start..].find(':')?));
    let end = port.unwrap_or(host_and_port.len());
    Some(&host_and_port[..end]).filter(|host| !host.is_empty())
}

/// The length of the ICANN suffix of a lower-case name.
fn suffix_length(mut name: &[u8]) -> Option<usize> {
    loop {
        let suffix = psl::List.suffix(name)?;
        if suffix.typ()? == psl::Type::Icann {
            return Some(suffix.as_bytes().len());
        }
        name = suffix.as_bytes().splitn(2, |byte| *byte == b'.').nth(1)?;
    }
}

/// The host of a URL, and where in it the public suffix starts.
fn split_host(url: &str) -> Option<(&str, usize)> {
    let host = host(url)?.trim_start_matches('.');
    let name = host.trim_end_matches('.');
    if name.contains("..") {
        return None;
    }
    Some((host, name.len() - suffix_length(name.to_ascii_lowercase().as_bytes())?))
}

#[builtin("NET.PUBLIC_SUFFIX(STRING) -> STRING COLLATED")]
fn public_suffix(url: &str) -> Option<&str> {
    split_host(url).map(|(host, start)| &host[start..])
}

#[builtin("NET.REG_DOMAIN(STRING) -> STRING COLLATED")]
fn registered_domain(url: &str) -> Option<&str> {
    let (host, suffix_start) = split_host(url)?;
    let labels = &host[..suffix_start.checked_sub(1)?];
    Some(&host[labels.rfind('.').map_or(0, |dot| dot + 1)..])
}
