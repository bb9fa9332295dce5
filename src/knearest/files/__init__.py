"""Tables in files: reading them as people save them, and writing results.

Reading has three steps. `sources` turns a file into blocks of text cells, `layout` finds the header and the rows of
data among them, and `columns` decides what each column holds. `read` joins the steps; `write` is the way back.
"""
