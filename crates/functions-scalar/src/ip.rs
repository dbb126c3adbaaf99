//! The `NET.` functions for IP addresses, which are 4 or 16 bytes in network order.

use std::net::IpAddr;

use collet_functions::builtin;
use collet_types::{ValueError, ValueResult};

use crate::require;

const ADDRESS_SIZES: &str = "An IP address must be 4 or 16 bytes long";

#[builtin("NET.SAFE_IP_FROM_STRING(STRING) -> BYTES")]
fn safe_ip_from_string(text: &str) -> Option<Vec<u8>> {
    Some(match text.parse().ok()? {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    })
}

#[builtin("NET.IP_FROM_STRING(STRING) -> BYTES")]
fn ip_from_string(text: &str) -> ValueResult<Vec<u8>> {
    safe_ip_from_string(text).ok_or_else(|| {
        ValueError::new(format!(
            "NET.IP_FROM_STRING() encountered an unparseable IP-address: {text}"
        ))
    })
}

#[builtin("NET.IP_TO_STRING(BYTES) -> STRING")]
fn ip_to_string(bytes: &[u8]) -> ValueResult<String> {
    if let Some(&[a, b, c, d]) = bytes.strip_prefix(&[0; 12])
        && [a, b] != [0, 0]
    {
        // As `inet_ntop` writes an IPv4-compatible address.
        return Ok(format!("::{a}.{b}.{c}.{d}"));
    }
    let version_4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    let address = version_4.or(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
    Ok(address.map_err(|_| ValueError::new(ADDRESS_SIZES))?.to_string())
}

#[builtin("NET.IP_NET_MASK(INT64, INT64) -> BYTES")]
fn ip_net_mask(size: i64, prefix_length: i64) -> ValueResult<Vec<u8>> {
    require(matches!(size, 4 | 16), ADDRESS_SIZES)?;
    require(
        (0..=size * 8).contains(&prefix_length),
        "The prefix length must be between 0 and the number of bits in the IP address",
    )?;
    let mask = !u128::MAX.unbounded_shr(prefix_length as u32);
    Ok(mask.to_be_bytes()[..size as usize].to_vec())
}

#[builtin("NET.IP_TRUNC(BYTES, INT64) -> BYTES")]
fn ip_trunc(address: &[u8], prefix_length: i64) -> ValueResult<Vec<u8>> {
    let mask = ip_net_mask(address.len() as i64, prefix_length)?;
    Ok(address.iter().zip(mask).map(|(byte, mask)| byte & mask).collect())
}

#[builtin("NET.IPV4_FROM_INT64(INT64) -> BYTES")]
fn ipv4_from_int64(number: i64) -> ValueResult<Vec<u8>> {
    require(
        (i64::from(i32::MIN)..=i64::from(u32::MAX)).contains(&number),
        "NET.IPV4_FROM_INT64() takes an integer in the range [-0x80000000, 0xFFFFFFFF]",
    )?;
    Ok((number as u32).to_be_bytes().into())
}

#[builtin("NET.IPV4_TO_INT64(BYTES) -> INT64")]
fn ipv4_to_int64(bytes: &[u8]) -> ValueResult<i64> {
    let octets =
        bytes.try_into().map_err(|_| ValueError::new("An IPv4 address must be 4 bytes long"));
    Ok(u32::from_be_bytes(octets?).into())
}
