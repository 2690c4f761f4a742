"""The tables of the source papers, made again through simplax's public interface."""
