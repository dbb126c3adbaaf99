//! The kinds of key, and how each seals and opens bytes.

use aes_gcm::aead::{Aead, Payload};
use aes_gcm::aes::{Aes128, Aes192, Aes256};
use aes_gcm::{Aes128Gcm, Aes256Gcm, KeyInit};
use aes_siv::siv::Aes256Siv;
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockModeDecrypt, KeyIvInit};
use collet_protobuf::{Message, Writer};

use crate::keyset::{KeyData, MATERIAL_SYMMETRIC};

const VERSION_FIELD: u64 = 1;
const GCM_NONCE_BYTES: usize = 12;
const CBC_IV_BYTES: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Gcm,
    /// Decrypts only.
    Cbc,
    /// The deterministic one.
    Siv,
}

impl Mode {
    pub fn of(data: &KeyData) -> Option<Mode> {
        [Mode::Gcm, Mode::Cbc, Mode::Siv].into_iter().find(|mode| mode.type_url() == data.type_url)
    }

    pub fn is_deterministic(self) -> bool {
        self == Mode::Siv
    }

    /// The lengths, in bytes, that a key may have.
    pub fn key_sizes(self) -> &'static [usize] {
        match self {
            Mode::Gcm => &[16, 32],
            Mode::Cbc => &[16, 24, 32],
            Mode::Siv => &[64],
        }
    }

    pub fn key_data(self, secret: &[u8]) -> KeyData {
        let mut value = Writer::default();
        value.bytes(self.secret_field(), secret);
        KeyData { type_url: self.type_url().into(), value: value.0, material: MATERIAL_SYMMETRIC }
    }

    fn type_url(self) -> &'static str {
        match self {
            Mode::Gcm => "type.googleapis.com/google.crypto.tink.AesGcmKey",
            // Tink has no such key, and BigQuery does not publish the name of its own.
            Mode::Cbc => "type.googleapis.com/collet.AesCbcPkcsKey",
            Mode::Siv => "type.googleapis.com/google.crypto.tink.AesSivKey",
        }
    }

    fn secret_field(self) -> u64 {
        if self == Mode::Gcm { 3 } else { 2 }
    }
}

pub enum Cipher {
    Gcm128(Box<Aes128Gcm>),
    Gcm256(Box<Aes256Gcm>),
    Cbc(Vec<u8>),
    Siv(Vec<u8>),
}

impl Cipher {
    /// `None` if `value` is no key of that mode.
    pub fn new(mode: Mode, value: &[u8]) -> Option<Self> {
        let message = Message::parse(value).filter(|key| key.number(VERSION_FIELD) == 0)?;
        let secret = message.bytes(mode.secret_field())?;
        Some(match (mode, secret.len()) {
            (_, size) if !mode.key_sizes().contains(&size) => return None,
            (Mode::Gcm, 16) => Cipher::Gcm128(Aes128Gcm::new_from_slice(secret).ok()?.into()),
            (Mode::Gcm, _) => Cipher::Gcm256(Aes256Gcm::new_from_slice(secret).ok()?.into()),
            (Mode::Cbc, _) => Cipher::Cbc(secret.into()),
            (Mode::Siv, _) => Cipher::Siv(secret.into()),
        })
    }

    /// Appends the ciphertext to `out`. `None` if this key cannot encrypt.
    pub fn seal(&self, plaintext: &[u8], context: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let mut fresh_nonce = || {
            let nonce: [u8; GCM_NONCE_BYTES] = rand::random();
            out.extend(nonce);
            nonce.into()
        };
        let payload = Payload { msg: plaintext, aad: context };
        let sealed = match self {
            Cipher::Gcm128(cipher) => cipher.encrypt(&fresh_nonce(), payload),
            Cipher::Gcm256(cipher) => cipher.encrypt(&fresh_nonce(), payload),
            Cipher::Cbc(_) => return None,
            Cipher::Siv(key) => Aes256Siv::new_from_slice(key).ok()?.encrypt([context], plaintext),
        };
        out.extend(sealed.ok()?);
        Some(())
    }

    /// `None` unless this key sealed `ciphertext`, in that context. CBC cannot check the context.
    pub fn open(&self, ciphertext: &[u8], context: &[u8]) -> Option<Vec<u8>> {
        match self {
            Cipher::Gcm128(cipher) => open_gcm(&**cipher, ciphertext, context),
            Cipher::Gcm256(cipher) => open_gcm(&**cipher, ciphertext, context),
            Cipher::Cbc(key) => match key.len() {
                16 => open_cbc::<cbc::Decryptor<Aes128>>(key, ciphertext),
                24 => open_cbc::<cbc::Decryptor<Aes192>>(key, ciphertext),
                _ => open_cbc::<cbc::Decryptor<Aes256>>(key, ciphertext),
            },
            Cipher::Siv(key) => {
                Aes256Siv::new_from_slice(key).ok()?.decrypt([context], ciphertext).ok()
            }
        }
    }
}

fn open_gcm(cipher: &impl Aead, ciphertext: &[u8], context: &[u8]) -> Option<Vec<u8>> {
    let (nonce, sealed) = ciphertext.split_at_checked(GCM_NONCE_BYTES)?;
    cipher.decrypt(nonce.try_into().ok()?, Payload { msg: sealed, aad: context }).ok()
}

fn open_cbc<D: KeyIvInit + BlockModeDecrypt>(key: &[u8], ciphertext: &[u8]) -> Option<Vec<u8>> {
    let (iv, blocks) = ciphertext.split_at_checked(CBC_IV_BYTES)?;
    D::new_from_slices(key, iv).ok()?.decrypt_padded_vec::<Pkcs7>(blocks).ok()
}
