"""The steps that audits share. A step reads its inputs, calls the library, and writes."""
