from knearest.cli.main import main

main()
