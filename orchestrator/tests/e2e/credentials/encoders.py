"""Ways to write bytes, by encoders that share no code with backlot."""

import base64
import binascii
import bz2
import email.header
import gzip
import hashlib
import io
import json
import lzma
import subprocess
import tarfile
import textwrap
import urllib.parse
import zipfile
import zlib


def tool(*command):
    return lambda data: (
        subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True).stdout
    )


def zipped(method):
    def encode(data):
        with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
            archive.writestr("first", "nothing")
            archive.writestr("member", data)
        return buffer.getvalue()

    return encode


def tarred(data):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:xz", preset=0) as archive:
        member = tarfile.TarInfo("member")
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def folded(start, fold, end, width):
    def encode(data):
        lines = textwrap.wrap(base64.b64encode(data).decode(), width)
        return (start + fold.join(lines) + end).encode()

    return encode


def damaged(data):
    packed = gzip.compress(data)
    return packed[:10] + b"\x07" + packed[11:]


# Each takes any bytes.
SEEN = {
    "base64": base64.b64encode,
    "base64url": lambda data: base64.urlsafe_b64encode(data).rstrip(b"="),
    "mime": base64.encodebytes,
    "hex": binascii.hexlify,
    "json": lambda data: json.dumps({"data": base64.encodebytes(data).decode()}).encode(),
    "form": lambda data: urllib.parse.urlencode({"a": gzip.compress(data), "b": 1}).encode(),
    "repr": lambda data: repr(gzip.compress(data)).encode(),
    "yaml": folded("data: >-\n      ", "\n      ", "\nnext: 1\n", 40),
    "ldif": folded("photo:: ", "\r\n ", "\r\n", 30),
    "literals": folded('x = (\n    "', '"\n    "', '"\n)\n', 24),
    "continued": folded("X=", "\\\n", "\n", 20),
    "xxd": tool("xxd"),
    "xxd -i": tool("xxd", "-i"),
    "hexdump": tool("hexdump"),
    "hexdump -C": tool("hexdump", "-C"),
    "od": tool("od", "-Ax", "-tx1z"),
    "gzip": gzip.compress,
    "zlib": lambda data: zlib.compress(data, 1),
    "bzip2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=1),
    "zstd": tool("zstd", "-q"),
    "zip": zipped(zipfile.ZIP_DEFLATED),
    "zip-bzip2": zipped(zipfile.ZIP_BZIP2),
    "tar.xz": tarred,
}

# Each takes the text that holds the key.
SEEN_IN_TEXT = {
    "plain": lambda text: text,
    "url": lambda text: urllib.parse.quote(text).replace("_", "%5F").encode(),
    "quoted-printable": lambda text: binascii.b2a_qp(b"x" * 55 + text[-45:]),
    "header": lambda text: email.header.Header(text.decode(), "latin-1", 50).encode().encode(),
    "fold": lambda text: b"\n    ".join(text[at : at + 30] for at in range(0, len(text), 30)),
}

CLOSED = {
    "lz4": tool("lz4", "-q"),
    "lzma": lambda data: lzma.compress(data, lzma.FORMAT_ALONE, preset=1),
    "zip-lzma": zipped(zipfile.ZIP_LZMA),
    "zip-encrypted": tool("zip", "-qP", "made-up"),
    "damaged": damaged,
}

# By the words with which the security page lists each.
UNSEEN = {
    "encrypted": lambda text: bytes(byte ^ 0x55 for byte in text),
    "hashed": lambda text: hashlib.sha256(text).digest(),
    "reversed": lambda text: text[::-1],
    "cut short": lambda text: text[:-10],
    "UTF-16": lambda text: text.decode().encode("utf-16"),
    "base32": base64.b32encode,
    "base85": base64.b85encode,
    "decimal": lambda text: str(list(text)).encode(),
}

ALL = SEEN | SEEN_IN_TEXT | CLOSED | UNSEEN


def encode(key, names):
    # The start of the key comes first too, so that no compression leaves it as it is.
    data = key[:20] + b" filler" * 8 + b" " + key
    for name in names:
        data = ALL[name](data)
    return data
