"""The JSON files of annotation tools: doccano, Label Studio and Prodigy."""
