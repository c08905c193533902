from wattkeep_cli.main import main

main()
