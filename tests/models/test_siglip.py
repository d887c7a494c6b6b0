import pytest
import torch
from torch.nn.functional import cosine_similarity
from transformers import AutoModel, AutoProcessor

import media
from wat_pipeline.models import pixels
from wat_pipeline.models.hardware import Hardware
from wat_pipeline.models.hub import model_files
from wat_pipeline.models.siglip import Siglip

pytestmark = pytest.mark.models

NAME = "google/siglip2-base-patch16-224"
JPEGS = [media.jpeg(media.scene(media.RED)), media.jpeg(media.mosaic(1))]
NO_FOCUS = torch.zeros(2, 14, 14, dtype=torch.bool)


@pytest.fixture(scope="module")
def library():
    with model_files(NAME) as folder, torch.inference_mode():
        inputs = AutoProcessor.from_pretrained(folder)(
            text=["a red van"], images=pixels.decode(JPEGS), padding="max_length", max_length=64, return_tensors="pt"
        )
        return AutoModel.from_pretrained(folder)(**inputs)


@pytest.mark.parametrize(("dtype", "least"), [("float32", 0.99999), ("bfloat16", 0.99)])
def test_vectors_match_the_librarys_also_with_fast_kernels(library, dtype, least):
    siglip = Siglip(NAME, Hardware.choose("cpu", dtype), fast_kernels=True)
    assert cosine_similarity(siglip.embed_pictures(JPEGS, NO_FOCUS).float(), library.image_embeds).min() > least
    assert cosine_similarity(siglip.embed_text("A red VAN").float()[None], library.text_embeds) > least
