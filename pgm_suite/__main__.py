from pgm_suite.cli.main import main

main()
