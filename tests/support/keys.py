"""Keys for tests, and the reader that the manual gives to a site's own tooling."""

import re

from tests.support.outside import ROOT
from wattkeep.wire.signing import (
    Signer,
    TrustedKeys,
    new_key_pair,
    read_private_key,
    read_public_key,
)


class Pair:
    def __init__(self):
        self.private, self.public = new_key_pair()
        self.signer = Signer(read_private_key(self.private))

    def saved(self, folder):
        """The `signing` section of a deployment file in that folder."""
        (folder / "worker.key").write_bytes(self.private)
        (folder / "worker.pub").write_bytes(self.public)
        return {"key_file": "worker.key", "trusted": ["worker.pub"]}


def trusting(*pairs):
    return TrustedKeys(read_public_key(pair.public) for pair in pairs)


def manual_example(language):
    page = (ROOT / "docs/reference/stored-formats.md").read_text()
    examples = re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)
    (example,) = (each for each in examples if language != "yaml" or "signing:" in each)
    return example


def manual_reader(pair, **options):
    names = {}
    exec(manual_example("python"), names)
    return names["Reroutes"]([pair.public], **options)
