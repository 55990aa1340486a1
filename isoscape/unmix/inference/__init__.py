"""The mixing models, their samplers and their posteriors."""
