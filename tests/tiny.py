"""Random-weight models of the real architectures, small enough for unit tests."""

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

SMALLEST_REAL_VLM = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
LAYERS = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
QWEN_TOKENS = ["<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]
QWEN_TEMPLATE = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{% for part in turn.content %}"
    "{{ part.text if part.type == 'text' else '<|vision_start|><|image_pad|><|vision_end|>' }}"
    "{% endfor %}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
)


def byte_tokenizer(special_tokens):
    vocabulary = [*special_tokens, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = Tokenizer(models.BPE({token: at for at, token in enumerate(vocabulary)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(special_tokens)
    return tokenizer


def siglip(folder, seed=0):
    torch.manual_seed(seed)
    text = {**LAYERS, "vocab_size": 258, "bos_token_id": None, "eos_token_id": 1, "pad_token_id": 0}
    hf.SiglipModel(hf.SiglipConfig(text_config=text, vision_config=LAYERS)).save_pretrained(folder)
    hf.SiglipImageProcessor().save_pretrained(folder)
    byte_tokenizer(["<pad>", "<eos>"]).save(str(folder / "tokenizer.json"))
    return str(folder)


def smolvlm(folder):
    """With the real processor and tokenizer."""
    torch.manual_seed(0)
    config = hf.AutoConfig.from_pretrained(SMALLEST_REAL_VLM)
    config.vision_config.update({**LAYERS, "initializer_range": 0.2})
    config.text_config.update({**LAYERS, "num_key_value_heads": 1, "head_dim": 16, "initializer_range": 0.2})
    model = hf.SmolVLMForConditionalGeneration(config)
    model.generation_config = hf.GenerationConfig.from_pretrained(SMALLEST_REAL_VLM)
    model.save_pretrained(folder)
    hf.AutoProcessor.from_pretrained(SMALLEST_REAL_VLM).save_pretrained(folder)
    return str(folder)


def qwen(folder):
    torch.manual_seed(0)
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 3, 3]}
    ids = {"bos_token_id": None, "eos_token_id": 1}
    text = {**LAYERS, **ids, "num_key_value_heads": 1, "vocab_size": 262, "initializer_range": 0.2}
    vision = {"depth": 2, "hidden_size": 32, "intermediate_size": 64, "num_heads": 2, "out_hidden_size": 32}
    config = hf.Qwen2_5_VLConfig(
        text_config={**text, "rope_parameters": rope},
        vision_config={**vision, "fullatt_block_indexes": [1], "initializer_range": 0.2},
        vision_start_token_id=2,
        vision_end_token_id=3,
        image_token_id=4,
        video_token_id=5,
    )
    hf.Qwen2_5_VLForConditionalGeneration(config).save_pretrained(folder)
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=byte_tokenizer(QWEN_TOKENS), eos_token="<|im_end|>")
    processor = hf.Qwen2_5_VLProcessor(
        hf.Qwen2VLImageProcessor(), tokenizer, hf.Qwen2VLVideoProcessor(), chat_template=QWEN_TEMPLATE
    )
    processor.save_pretrained(folder)
    return str(folder)
