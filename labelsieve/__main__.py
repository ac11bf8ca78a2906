from labelsieve.service.cli import main

main()
