from dago_cli.launcher import main

main()
