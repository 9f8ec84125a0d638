"""Loads and saves Transformers models in Crowfly, with no local copy of the weights.

model, tokenizer = from_pretrained("s3://models/smol")
save_pretrained(model, "s3://models/tuned", tokenizer=tokenizer)
"""

import importlib.util

if importlib.util.find_spec("transformers") is None:
    message = "crowfly.transformers needs Transformers: pip install 'crowfly[transformers]'"
    raise ModuleNotFoundError(message, name="transformers")

from crowfly.transformers._loading import from_pretrained
from crowfly.transformers._saving import save_pretrained

__all__ = ["from_pretrained", "save_pretrained"]
