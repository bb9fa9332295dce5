"""Tables in files: reading them as people save them, and writing results.

Reading has three steps, which `read` joins. `sources` turns a file into blocks of text cells, `layout` finds the header
and the rows of data among them, and `columns` decides what each column holds. `training` makes a table into training
data, and `origin` is what a model remembers of that file. `write` is the way back.
"""
