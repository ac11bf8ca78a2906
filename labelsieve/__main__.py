from labelsieve.service.commands.main import main

main()
