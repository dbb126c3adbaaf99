//! Encryption and decryption: which key of a keyset serves, and how a ciphertext names it.

use collet_functions::{Prepare, Text, builtin};
use collet_types::{ValueError, ValueResult};

use crate::cipher::{Cipher, Mode};
use crate::keyset::{
    Key, Keyset, PREFIX_CRUNCHY, PREFIX_LEGACY, PREFIX_RAW, PREFIX_TINK, STATUS_ENABLED,
};

struct UsableKey {
    id: u32,
    /// What its ciphertexts start with.
    prefix: Vec<u8>,
    cipher: Cipher,
}

/// The enabled keys of a keyset, for deterministic encryption or for the other kind.
struct Keyring<const DETERMINISTIC: bool> {
    primary: usize,
    keys: Vec<UsableKey>,
}

impl<const DETERMINISTIC: bool> Prepare for Keyring<DETERMINISTIC> {
    type Source = [u8];

    fn prepare(bytes: &[u8]) -> ValueResult<Self> {
        let keyset = Keyset::decode(bytes)?;
        let enabled = keyset.keys.iter().filter(|key| key.status == STATUS_ENABLED);
        let keys = enabled.map(|key| usable(key, DETERMINISTIC));
        let mut keys = keys.collect::<ValueResult<Vec<_>>>()?;
        // Bytes can pass for CBC's padding by chance, so keys that authenticate are tried first.
        keys.sort_by_key(|key| matches!(key.cipher, Cipher::Cbc(_)));
        let primary = keys.iter().position(|key| key.id == keyset.primary_id);
        let missing = || ValueError::new("Invalid keyset: it has no enabled primary key");
        Ok(Self { primary: primary.ok_or_else(missing)?, keys })
    }
}

fn usable(key: &Key, deterministic: bool) -> ValueResult<UsableKey> {
    let id = key.id;
    let invalid = |fault: &str| ValueError::new(format!("Invalid keyset: key {id} {fault}"));
    let data = key.data.as_ref().ok_or_else(|| invalid("has no key data"))?;
    let mode = Mode::of(data).filter(|mode| mode.is_deterministic() == deterministic);
    let wanted = if deterministic { "AES-SIV" } else { "AES-GCM" };
    let mode = mode.ok_or_else(|| invalid(&format!("is a {}, not {wanted}", data.type_url)))?;
    let cipher = Cipher::new(mode, &data.value).ok_or_else(|| invalid("is malformed"))?;
    let prefix = match key.prefix {
        PREFIX_TINK => [&[1][..], &id.to_be_bytes()].concat(),
        PREFIX_LEGACY | PREFIX_CRUNCHY => [&[0][..], &id.to_be_bytes()].concat(),
        PREFIX_RAW => Vec::new(),
        _ => return Err(invalid("has an unknown output prefix type")),
    };
    Ok(UsableKey { id, prefix, cipher })
}

impl<const DETERMINISTIC: bool> Keyring<DETERMINISTIC> {
    fn encrypt(&self, plaintext: &[u8], context: &[u8], out: &mut Vec<u8>) -> ValueResult<()> {
        let key = &self.keys[self.primary];
        out.extend(&key.prefix);
        let sealed = key.cipher.seal(plaintext, context, out);
        sealed.ok_or_else(|| ValueError::new("The primary key of the keyset can only decrypt"))
    }

    fn decrypt(&self, ciphertext: &[u8], context: &[u8]) -> ValueResult<Vec<u8>> {
        let open =
            |key: &UsableKey| key.cipher.open(ciphertext.strip_prefix(&*key.prefix)?, context);
        self.keys.iter().find_map(open).ok_or_else(|| {
            ValueError::new(
                "Failed to decrypt ciphertext: no enabled key of the keyset \
                 matches it and the additional data",
            )
        })
    }

    fn decrypt_string(&self, ciphertext: &[u8], context: &str) -> ValueResult<String> {
        String::from_utf8(self.decrypt(ciphertext, context.as_bytes())?)
            .map_err(|_| ValueError::new("The decrypted plaintext is not valid UTF-8"))
    }
}

#[builtin("AEAD.ENCRYPT(BYTES, T, T) -> BYTES", for T in [STRING, BYTES], volatile)]
fn encrypt<T: Text + ?Sized>(
    keys: &Keyring<false>,
    plaintext: &T,
    context: &T,
    out: &mut Vec<u8>,
) -> ValueResult<()> {
    keys.encrypt(plaintext.raw(), context.raw(), out)
}

#[builtin("AEAD.DECRYPT_BYTES(BYTES, BYTES, T) -> BYTES", for T in [STRING, BYTES])]
fn decrypt_bytes<T: Text + ?Sized>(
    keys: &Keyring<false>,
    ciphertext: &[u8],
    context: &T,
) -> ValueResult<Vec<u8>> {
    keys.decrypt(ciphertext, context.raw())
}

#[builtin("AEAD.DECRYPT_STRING(BYTES, BYTES, STRING) -> STRING COLLATED")]
fn decrypt_string(keys: &Keyring<false>, ciphertext: &[u8], context: &str) -> ValueResult<String> {
    keys.decrypt_string(ciphertext, context)
}

#[builtin("DETERMINISTIC_ENCRYPT(BYTES, T, T) -> BYTES", for T in [STRING, BYTES])]
fn deterministic_encrypt<T: Text + ?Sized>(
    keys: &Keyring<true>,
    plaintext: &T,
    context: &T,
    out: &mut Vec<u8>,
) -> ValueResult<()> {
    keys.encrypt(plaintext.raw(), context.raw(), out)
}

#[builtin("DETERMINISTIC_DECRYPT_BYTES(BYTES, BYTES, T) -> BYTES", for T in [STRING, BYTES])]
fn deterministic_decrypt_bytes<T: Text + ?Sized>(
    keys: &Keyring<true>,
    ciphertext: &[u8],
    context: &T,
) -> ValueResult<Vec<u8>> {
    keys.decrypt(ciphertext, context.raw())
}

#[builtin("DETERMINISTIC_DECRYPT_STRING(BYTES, BYTES, STRING) -> STRING")]
fn deterministic_decrypt_string(
    keys: &Keyring<true>,
    ciphertext: &[u8],
    context: &str,
) -> ValueResult<String> {
    keys.decrypt_string(ciphertext, context)
}
