from scripts.measure.generated.command import main

if __name__ == "__main__":
    main()
