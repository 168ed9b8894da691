"""Fine-tune a model of the DETR family with Hugging Face's Trainer. Run it again, and it resumes.

python examples/detr_train.py CACHE OUTPUT [--model NAME_OR_FOLDER] [--epochs N]
"""

import argparse
from pathlib import Path

from transformers import AutoImageProcessor, AutoModelForObjectDetection, TrainingArguments

import yoloprep
from yoloprep.integrations.detr import Collate, Trainer

parser = argparse.ArgumentParser()
parser.add_argument("cache")
parser.add_argument("output")
parser.add_argument("--model", default="facebook/detr-resnet-50")
parser.add_argument("--epochs", type=int, default=10)
arguments = parser.parse_args()

processor = AutoImageProcessor.from_pretrained(arguments.model)
augment = yoloprep.Augment(mosaic=0, scale=0.3)
dataset = yoloprep.ShardDataset(arguments.cache, augment=augment, keep_aspect=Collate.of(processor).pads)
model = AutoModelForObjectDetection.from_pretrained(
    arguments.model, id2label=dict(enumerate(dataset.names)), ignore_mismatched_sizes=True
)
settings = TrainingArguments(
    arguments.output, num_train_epochs=arguments.epochs, per_device_train_batch_size=4, save_steps=200, report_to="none"
)
trainer = Trainer(model, settings, train_dataset=dataset, processing_class=processor)
has_checkpoint = any(Path(arguments.output).glob("checkpoint-*"))
print("loss", trainer.train(resume_from_checkpoint=has_checkpoint).training_loss)
