import numpy as np
import pytest
import torch

import yoloprep
from tests.making import pixels_of, run_example, samples_of
from yoloprep import Augment, ShardDataset, create_dataloader
from yoloprep.integrations import detr


def tiny_detr():
    from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

    torch.manual_seed(0)
    backbone = ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_features=["stage4"])
    sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
    return DetrForObjectDetection(DetrConfig(backbone_config=backbone, num_queries=20, num_labels=3, **sizes))


def by_processor(processor, stored):
    annotations = []
    for row in stored:
        corners = np.reshape(row["boxes_xyxy"], (-1, 2, 2)) * (row["width"], row["height"])
        objects = [
            {"category_id": kind, "bbox": [*low, *(high - low)], "area": (high - low).prod()}
            for kind, (low, high) in zip(row["classes"], corners, strict=True)
        ]
        annotations.append({"image_id": 0, "annotations": objects})
    return processor([pixels_of(row).copy() for row in stored], annotations=annotations, return_tensors="pt")


def test_a_batch_is_what_the_image_processor_makes(painted_cache):
    from transformers import DetrImageProcessor

    processor = DetrImageProcessor(do_resize=False)
    assert detr.Collate.of(processor) == detr.Collate([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    stored = samples_of(painted_cache)
    for number, batch in enumerate(create_dataloader(painted_cache, batch_size=2, collate=detr.collate)):
        rows = stored[2 * number :][:2]
        expected = by_processor(processor, rows)
        assert batch.keys() == expected.keys()
        assert torch.allclose(batch["pixel_values"], expected["pixel_values"], atol=1e-5)
        assert batch["pixel_mask"].equal(expected["pixel_mask"])
        assert batch.target_sizes == [(row["original_height"], row["original_width"]) for row in rows]
        for label, row in zip(batch["labels"], rows, strict=True):
            (alone,) = by_processor(processor, [row])["labels"]  # in a batch, it would count the padding in
            for name in ("class_labels", "boxes", "area", "iscrowd"):
                assert torch.allclose(label[name], alone[name], rtol=1e-4, atol=1e-5), name
            assert label["size"].tolist() == [row["height"], row["width"]]


def test_a_model_that_heeds_no_mask_gets_stretched_images(painted_cache):
    from transformers import RTDetrImageProcessor

    processor = RTDetrImageProcessor(size={"height": 160, "width": 160})
    collate = detr.Collate.of(processor)
    batch = next(iter(create_dataloader(painted_cache, batch_size=6, keep_aspect=False, collate=collate)))
    expected = by_processor(processor, samples_of(painted_cache)[:6])
    assert batch.keys() == expected.keys()
    assert (batch["pixel_values"] - expected["pixel_values"]).abs().max() < 2.5 / 255
    for label, theirs in zip(batch["labels"], expected["labels"], strict=True):
        assert torch.allclose(label["boxes"], theirs["boxes"], atol=1e-5)
    with pytest.raises(yoloprep.YoloprepError, match="keep_aspect=False"):
        next(iter(create_dataloader(painted_cache, collate=collate)))


def test_the_trainer_resumes_in_mid_epoch(painted_cache, home):
    from transformers import TrainingArguments

    def fit(resume_from):
        seen = []
        model = tiny_detr()
        model.register_forward_pre_hook(
            lambda _, __, inputs: seen.append(inputs["pixel_values"].sum()), with_kwargs=True
        )
        settings = {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 2, "dataloader_drop_last": True}
        arguments = TrainingArguments("out", num_train_epochs=3, save_steps=7, use_cpu=True, **settings)
        dataset = ShardDataset(painted_cache, augment=Augment(), img_size=64)
        trainer = detr.Trainer(model, arguments, train_dataset=dataset)
        trainer.train(resume_from)
        return seen, trainer

    unbroken, first = fit(None)
    resumed, second = fit("out/checkpoint-7")
    assert len(set(map(float, unbroken))) == 3 * 9
    assert resumed == unbroken[9 + 4 :]
    assert all(map(torch.allclose, first.model.parameters(), second.model.parameters()))
    reloaded = type(first.model).from_pretrained("out/checkpoint-15")
    assert all(map(torch.allclose, first.model.parameters(), reloaded.parameters()))
    assert second.evaluate(ShardDataset(painted_cache, img_size=64))["eval_loss"] > 0


def test_the_example(painted_cache, home, capsys):
    from transformers import DetrImageProcessor

    tiny_detr().save_pretrained("tiny")
    DetrImageProcessor().save_pretrained("tiny")
    run_example("detr_train.py", painted_cache, "out", "--model=tiny", "--epochs=1")
    assert float(capsys.readouterr().out.split()[-1]) > 0
