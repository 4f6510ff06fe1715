"""Reading, building and rewriting `.tflite` files, and the three backends that run them with LiteRT."""
