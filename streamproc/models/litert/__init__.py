"""The backend for `.tflite` files: reading, building, rewriting and running them with LiteRT."""
