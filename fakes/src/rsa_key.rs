//! A new 2048-bit RSA key, in a fraction of the time that the `rsa` crate takes to find one.
//!
//! The key guards nothing and lives as long as its sandbox, so two Fermat tests are proof enough
//! of a prime, and the search may show in its timing.

use std::sync::{LazyLock, mpsc};

use rsa::rand_core::{OsRng, RngCore};
use rsa::{BigUint, RsaPrivateKey};

const EXPONENT: u32 = 65_537;
const PRIME_BYTES: usize = 128;
/// Odd numbers that are sieved at once. About one in 355 is a prime.
const WINDOW: usize = 2048;

static SMALL_ODD_PRIMES: LazyLock<Vec<usize>> = LazyLock::new(|| {
    let mut is_composite = vec![false; 1 << 16];
    let mut primes = Vec::new();
    for number in (3..is_composite.len()).step_by(2) {
        if !is_composite[number] {
            primes.push(number);
            is_composite.iter_mut().step_by(number).skip(number).for_each(|it| *it = true);
        }
    }
    primes
});

/// Two threads search, and the first two primes are taken, whoever finds them.
pub(crate) fn generate() -> Result<RsaPrivateKey, Box<dyn std::error::Error>> {
    let (sender, tested) = mpsc::channel();
    for sender in [sender.clone(), sender] {
        // Each test is reported, since a failed send is what tells a thread to stop.
        std::thread::Builder::new().spawn(move || {
            loop {
                for candidate in sieved_window() {
                    let prime = Some(candidate).filter(is_fit);
                    // Two primes of one window would be so close that some libraries refuse them.
                    let is_done_here = prime.is_some();
                    if sender.send(prime).is_err() {
                        return;
                    } else if is_done_here {
                        break;
                    }
                }
            }
        })?;
    }
    let mut primes = tested.into_iter().flatten();
    let (p, q) = primes.next().zip(primes.next()).ok_or("the search for primes ended")?;
    drop(primes);
    Ok(RsaPrivateKey::from_p_q(p, q, EXPONENT.into())?)
}

/// The numbers from a random start on that no small prime divides.
fn sieved_window() -> impl Iterator<Item = BigUint> {
    let mut start = [0; PRIME_BYTES];
    OsRng.fill_bytes(&mut start);
    // With both top bits set, the product of two has all of its 2048 bits.
    start[0] |= 0xc0;
    start[PRIME_BYTES - 1] |= 1;
    let mut is_composite = vec![false; WINDOW];
    for &prime in SMALL_ODD_PRIMES.iter() {
        let words = start.as_chunks().0.iter().map(|&word| u64::from(u32::from_be_bytes(word)));
        let remainder = words.fold(0, |rest, word| (rest << 32 | word) % prime as u64) as usize;
        let to_multiple = (prime - remainder) % prime;
        let to_odd_multiple = to_multiple + to_multiple % 2 * prime;
        let multiples = is_composite.iter_mut().skip(to_odd_multiple / 2).step_by(prime);
        multiples.for_each(|it| *it = true);
    }
    let start = BigUint::from_bytes_be(&start);
    (0..WINDOW)
        .filter(move |&index| !is_composite[index])
        .map(move |index| &start + 2 * index as u32)
}

fn is_fit(candidate: &BigUint) -> bool {
    let (one, below) = (BigUint::from(1_u32), candidate - 1_u32);
    let passes = |base: u32| BigUint::from(base).modpow(&below, candidate) == one;
    candidate % EXPONENT != one && passes(2) && passes(3)
}

#[cfg(test)]
mod tests {
    use rsa::pkcs8::EncodePrivateKey;

    #[test]
    fn ring_accepts_each_new_key() {
        let [first, second] = [(); 2].map(|()| super::generate().unwrap());
        assert_ne!(first, second);
        let der = first.to_pkcs8_der().unwrap();
        let pair = ring::signature::RsaKeyPair::from_pkcs8(der.as_bytes()).unwrap();
        assert_eq!(pair.public().modulus_len(), 256);
    }
}
