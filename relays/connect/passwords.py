"""The share's password, and the two ways in which a viewer proves that it has it."""

import hashlib
import hmac
import secrets
import struct
import time

from cryptography.hazmat.decrepit.ciphers.algorithms import TripleDES
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from relays.connect.channel import Channel

ALPHABET = "abcdefghijkmnpqrstuvwxyzABCDEFGHJKLMNPQRSTUVWXYZ23456789"  # No look-alikes.
LENGTH = 12
MOST_FAILURES = 5
FAILURE_SECONDS = 60
# The 1024-bit group of RFC 2409, which is the size that Apple's viewers expect.
GENERATOR, KEY_BYTES = 2, 128
PRIME = int(
    "FFFFFFFFFFFFFFFFC90FDAA22168C234C4C6628B80DC1CD129024E088A67CC74"
    "020BBEA63B139B22514A08798E3404DDEF9519B3CD3A431B302B0A6DF25F1437"
    "4FE1356D6D51C245E485B576625E7EC6F44C42E9A637ED6B0BFF5CB6F406B7ED"
    "EE386BFB5A899FA5AE9F24117C4B1FE649286651ECE65381FFFFFFFFFFFFFFFF",
    16,
)


def fresh_password() -> str:
    return "".join(secrets.choice(ALPHABET) for _ in range(LENGTH))


class Attempts:
    """Recent wrong passwords, by address."""

    def __init__(self) -> None:
        self._failures: list[tuple[str, float]] = []

    def exhausted(self, peer: str) -> bool:
        since = time.monotonic() - FAILURE_SECONDS
        self._failures = [each for each in self._failures if each[1] > since]
        return sum(address == peer for address, _ in self._failures) >= MOST_FAILURES

    def failed(self, peer: str) -> None:
        self._failures.append((peer, time.monotonic()))


async def check_vnc(channel: Channel, password: str) -> bool:
    """DES has room for eight characters, and takes the bits of each in reverse."""
    challenge = secrets.token_bytes(16)
    await channel.send(challenge)
    key = bytes(int(f"{byte:08b}"[::-1], 2) for byte in password.encode()[:8])
    expected = Cipher(TripleDES(key * 3), modes.ECB()).encryptor().update(challenge)
    return hmac.compare_digest(await channel.read_exactly(16), expected)


async def check_ard(channel: Channel, password: str) -> bool:
    """Apple Remote Desktop's scheme. It checks the whole password; any user name will do."""
    private = secrets.randbits(256)
    numbers = PRIME.to_bytes(KEY_BYTES) + pow(GENERATOR, private, PRIME).to_bytes(KEY_BYTES)
    await channel.send(struct.pack(">HH", GENERATOR, KEY_BYTES) + numbers)
    credentials = await channel.read_exactly(128)
    public = int.from_bytes(await channel.read_exactly(KEY_BYTES))
    key = hashlib.md5(pow(public, private, PRIME).to_bytes(KEY_BYTES)).digest()
    plain = Cipher(algorithms.AES(key), modes.ECB()).decryptor().update(credentials)
    return hmac.compare_digest(plain[64:].partition(b"\0")[0], password.encode())
