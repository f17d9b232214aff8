name: pilothouse
version: 1.0.0
description: Asks Pilothouse about every tool call
# The one kind that loads without an entry in the user's settings.
kind: backend
