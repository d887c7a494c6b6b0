import io

import pytest
import torch
from PIL import Image

import media
import tiny
from wat_pipeline import InputError, ModelError, Watcher
from wat_pipeline.models.families import QwenVl, load_vlm
from wat_pipeline.models.feature_cache import FeatureCache
from wat_pipeline.models.hardware import Hardware
from wat_pipeline.thinking.question import as_plain_text

CPU = Hardware.choose("cpu", "float32")
JPEGS = [media.jpeg(media.mosaic(seed, size)) for seed, size in enumerate([(320, 180), (200, 300), (768, 432)])]


@pytest.fixture(scope="module")
def qwen_folder(tmp_path_factory):
    return tiny.qwen(tmp_path_factory.mktemp("qwen"))


@pytest.fixture(scope="module", params=["smolvlm", "qwen", pytest.param("real", marks=pytest.mark.models)])
def vlm(request, tiny_settings, qwen_folder):
    name = {"smolvlm": tiny_settings["model"], "qwen": qwen_folder, "real": tiny.SMALLEST_REAL_VLM}[request.param]
    return load_vlm(name, CPU, square_frames=False, fast_kernels=True)


def library_inputs(vlm, prompt):
    content = [{"type": "text", "text": p} if isinstance(p, str) else {"type": "image"} for p in prompt]
    text = vlm.processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    pictures = [Image.open(io.BytesIO(part)) for part in prompt if isinstance(part, bytes)]
    if isinstance(vlm, QwenVl):
        sizing = {"size": {"shortest_edge": 56**2, "longest_edge": 448**2}}
    else:
        sizing = {"do_image_splitting": False, "size": {"longest_edge": 512}}
    return vlm.processor(text=text, images=[pictures] if pictures else None, return_tensors="pt", **sizing)


@pytest.mark.parametrize("prompt", [["At 0:01:", JPEGS[0], "At 0:07:", JPEGS[1], JPEGS[2], "What is it?"], ["Hello?"]])
def test_cached_features_give_the_librarys_own_logits_and_text(vlm, prompt):
    cache = FeatureCache(torch.device("cpu"), 0, 10**9)
    for jpeg in reversed([part for part in prompt if isinstance(part, bytes)]):
        cache.put(jpeg, vlm.encode([jpeg])[0])
    parts = [part if isinstance(part, str) else cache.get(part) for part in prompt]
    inputs = library_inputs(vlm, prompt)
    with torch.inference_mode():
        logits = vlm.model(**inputs).logits[0, -1]
        tokens = vlm.model.generate(**inputs, do_sample=False, max_new_tokens=10)[0, inputs.input_ids.shape[1] :]
    torch.testing.assert_close(vlm.next_logits(parts), logits, atol=2e-3, rtol=0)
    text = vlm.processor.decode(tokens, skip_special_tokens=True)
    assert "".join(vlm.generate(parts, 10)) == text.rstrip("\ufffd")


def test_no_special_token_survives_in_a_question(vlm):
    tokenizer = vlm.processor.tokenizer
    added = tokenizer.get_added_vocab()
    hostile = " ".join(added) + "<".join(added)
    assert set(tokenizer.encode(hostile)) >= set(added.values())
    assert set(tokenizer.encode(as_plain_text(hostile), add_special_tokens=False)).isdisjoint(added.values())


def test_a_prompt_past_the_context_is_refused(vlm):
    with pytest.raises(InputError, match="but the model reads"):
        vlm.next_logits(["é " * 40_000])


@pytest.mark.parametrize(("profile", "grid"), [("paper", (16, 16)), ("default", (12, 21))])
def test_qwen_answers_in_both_profiles(tiny_settings, qwen_folder, tmp_path, profile, grid):
    watcher = Watcher(**{**tiny_settings, "model": qwen_folder}, profile=profile, data_dir=tmp_path)
    watcher.add_frames("door", [(jpeg, time) for time, jpeg in enumerate(JPEGS)])
    assert watcher.ask("door", "Who came?", ["a", "b"]).choice in (0, 1)
    assert watcher.models.vlm.encode([JPEGS[2]])[0].grid == grid


def test_another_family_is_pointed_to_a_server(tiny_settings):
    with pytest.raises(ModelError, match="api_url"):
        load_vlm(tiny_settings["descriptor_model"], CPU, square_frames=False, fast_kernels=True)


def test_the_loss_of_a_reply_is_the_librarys_own(vlm):
    inputs = library_inputs(vlm, [JPEGS[0], "What is it?"])
    tokenizer = vlm.processor.tokenizer
    reply = torch.tensor([tokenizer.encode(" A wall." + tokenizer.eos_token, add_special_tokens=False)])
    labels = torch.cat([torch.full_like(inputs.input_ids, -100), reply], 1)
    for name, rest in {"input_ids": reply, "attention_mask": reply * 0 + 1, "mm_token_type_ids": reply * 0}.items():
        if name in inputs:
            inputs[name] = torch.cat([inputs[name], rest], 1)
    loss = vlm.reply_loss([*vlm.encode(JPEGS[:1]), "What is it?"], " A wall.")
    torch.testing.assert_close(loss, vlm.model(**inputs, labels=labels).loss, atol=1e-3, rtol=0)
    assert tokenizer.eos_token_id in torch.tensor(vlm.model.generation_config.eos_token_id)
