"""Each module measures one kind of work. Its `run` takes a parser and a scratch folder."""
