from sparring.cli.entry import learn

learn()
