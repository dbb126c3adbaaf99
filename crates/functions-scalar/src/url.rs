//! The `NET.` functions that take a URL apart. They accept any text, and change no letter of it.

use collet_functions::builtin;
use psl::Psl;

/// The bytes that end a URL's authority, or a part of it.
const IS_SIGN: [bool; 256] = {
    let (mut signs, mut byte) = ([false; 256], 0);
    while byte < signs.len() {
        signs[byte] = matches!(byte as u8, b'/' | b'\\' | b'?' | b'#' | b'@' | b':');
        byte += 1;
    }
    signs
};

#[builtin("NET.HOST(STRING) -> STRING COLLATED")]
fn host(url: &str) -> Option<&str> {
    let url = url.trim_ascii();
    let scheme_end = url.bytes().position(|byte| matches!(byte, b':' | b'/' | b'?' | b'#'));
    let after_scheme = scheme_end.and_then(|end| url[end..].strip_prefix(':'));
    let rest = after_scheme.unwrap_or(url).strip_prefix("//").unwrap_or(url);
    // Most hosts end at the first sign, with no user before them and no port after.
    let first_sign = rest.bytes().position(|byte| IS_SIGN[usize::from(byte)]).unwrap_or(rest.len());
    if !matches!(rest.as_bytes().get(first_sign), Some(b'@' | b':')) {
        return Some(&rest[..first_sign]).filter(|host| !host.is_empty());
    }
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
