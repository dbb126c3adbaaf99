//! The hash functions. A STRING is hashed as its UTF-8 bytes.

use collet_functions::{Text, builtin};
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};

#[builtin("FARM_FINGERPRINT(T) -> INT64", for T in [STRING, BYTES])]
fn farm_fingerprint<T: Text + ?Sized>(value: &T) -> i64 {
    crate::farmhash::fingerprint64(value.raw()) as i64
}

macro_rules! digest {
    ($signature:literal, $name:ident, $algorithm:ty) => {
        #[builtin($signature, for T in [STRING, BYTES])]
        fn $name<T: Text + ?Sized>(value: &T, out: &mut Vec<u8>) {
            out.extend(<$algorithm>::digest(value.raw()));
        }
    };
}

digest!("MD5(T) -> BYTES", md5, Md5);
digest!("SHA1(T) -> BYTES", sha1, Sha1);
digest!("SHA256(T) -> BYTES", sha256, Sha256);
digest!("SHA512(T) -> BYTES", sha512, Sha512);
