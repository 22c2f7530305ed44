from sparring.cli.learn import main

main()
